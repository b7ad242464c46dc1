"""The CPU path that Numba compiles. Nothing else in the package imports Numba at its top."""
