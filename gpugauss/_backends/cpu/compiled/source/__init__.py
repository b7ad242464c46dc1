"""What Numba compiles. Only `native.function` imports these, when its cache lacks a function."""
