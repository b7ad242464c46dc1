"""Comparing a GPU's samples with the NumPy reference."""

import copy

import ml_dtypes
import numpy as np

from gpugauss._backends.cpu.backend import CpuBackend
from gpugauss._backends.cpu.numpy_engine import NumpyEngine
from gpugauss._sequence import methods
from gpugauss.lazy import LazyArray
from gpugauss.quality.report import Result

_WORDS = 1 << 21  # limits the reference's work on each of the two slices
_STRETCH = 1 << 18


def by_numpy(array: LazyArray) -> LazyArray:
    twin = copy.copy(array)
    twin._backend = CpuBackend(NumpyEngine())
    return twin


def against_reference(made: LazyArray, reference: LazyArray, scale: float, terms: int) -> Result:
    """Return the largest difference, in sigmas, over the start and the end of two vectors.

    Each may be off by the error bound, and each is then rounded to the dtype.
    """
    length = min(_STRETCH, 2 * _WORDS // terms, made.size)
    limits = ml_dtypes.finfo(made.dtype)  # type: ignore[no-untyped-call]
    spacing, min_step, largest = float(limits.eps), float(limits.smallest_subnormal), 0.0
    for stretch in np.s_[:length], np.s_[-length:]:
        ours, theirs = (
            each.read(stretch, np.empty(length, each.dtype)).astype(np.complex128)
            for each in (made, reference)
        )
        excess = (abs(ours - theirs) - spacing * abs(theirs) - min_step) / scale
        largest = max(largest, float(np.nan_to_num(excess, nan=np.inf).clip(max=1e300).max()))
    bound = methods.error_bound(made.dtype, terms)
    return Result("distance from NumPy reference", largest, 2 * bound, is_limit=True)
