"""The source that Numba compiles. Only `native.function` imports it, on a cache miss."""
