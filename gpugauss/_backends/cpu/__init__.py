"""The CPU back end: the NumPy reference, run on cache-sized blocks in a pool of threads."""
