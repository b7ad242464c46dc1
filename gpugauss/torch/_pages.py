"""Requesting huge pages for a new tensor, as NumPy does for its arrays.

PyTorch does not, and the faults on small pages take twice as long as drawing their samples.
"""

import ctypes
import mmap
from typing import Any

MINIMUM = 4 << 20  # bytes


def prefer_huge(tensor: Any) -> None:
    """Advise the system to use huge pages. It has no effect if the system declines."""
    if tensor.nbytes >= MINIMUM and tensor.is_cpu and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        start, size = tensor.data_ptr() + skipped, tensor.nbytes - skipped
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
