"""Measuring the memory that a call takes."""

import subprocess
import sys
import tracemalloc

from bench.installed import library
from gpugauss._cli.timing import Call

MIB = 1 << 20


def host_peak(call: Call, less: int = 0) -> float:
    """Return the MiB that NumPy and Python hold at the call's peak, beyond `less` bytes."""
    tracemalloc.start()
    try:
        call()
        return (tracemalloc.get_traced_memory()[1] - less) / MIB
    finally:
        tracemalloc.stop()


def device_peak(call: Call, less: int = 0) -> float:
    """Return the MiB that CuPy's pool grows by. It keeps what is freed, so that is the peak."""
    pool = library("cupy").get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    call()
    return float(pool.total_bytes() - before - less) / MIB


def _process_peak(code: str) -> float:
    report = "print(next(x for x in open('/proc/self/status') if 'VmHWM' in x).split()[1])"
    result = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], capture_output=True, check=True
    )
    return int(result.stdout.split()[-1]) / 1024


def growth_beyond(idle: str, statement: str) -> float:
    """Return the resident MiB that a statement adds to a process that has run `idle`."""
    return _process_peak(f"{idle}\n{statement}") - _process_peak(idle)


def process_growth(device: str, statement: str, less: int = 0) -> float:
    """Return the resident MiB that a statement on `rng` adds to a process that has drawn once."""
    idle = f"import numpy, gpugauss; rng = gpugauss.default_rng(1, device={device!r}); rng.normal()"
    return growth_beyond(idle, statement) - less / MIB
