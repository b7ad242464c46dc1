"""The CPU back end: an engine, compiled or NumPy's, run on blocks in a pool of threads."""
