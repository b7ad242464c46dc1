"""The CPU path that Numba compiles. It is imported at the first draw on the CPU."""
