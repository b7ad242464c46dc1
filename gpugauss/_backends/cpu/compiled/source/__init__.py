"""The source that Numba compiles. `native` imports it only when it needs Numba."""

import numba

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")
if numba.version_info.short < (0, 62):
    raise ImportError(f"Numba 0.62 or later is needed, not {numba.__version__}")
