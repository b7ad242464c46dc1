"""The sampling methods: how each turns a group of words into samples, in NumPy and in CUDA."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from gpugauss import reference
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT32, FLOAT64, UINT64, Dtype, HostArray
from gpugauss.reference._sobol import leading_uniform32

DEFAULT_TERMS = 12
MAX_TERMS = 65536


@dataclass(frozen=True, eq=False)
class Method:
    name: str  # the name of its function in the compiled CPU code
    dtype: Dtype  # of its samples
    words: int  # in a group
    samples: int  # in a group
    reference: Callable[[HostArray], HostArray]
    cuda_struct: str  # "{}" stands for float or double
    terms: int = 0  # of a CLT sum

    @property
    def header(self) -> str:
        return "uniform.cuh" if self in (RAW, LEADING_UNIFORM) else f"{self.name}.cuh"


RAW = Method("raw", UINT64, 1, 1, lambda words: words, "Raw")
UNIFORM = {
    FLOAT64: Method("uniform", FLOAT64, 1, 1, reference.uniform64, "Uniform<{}>"),
    FLOAT32: Method("uniform", FLOAT32, 1, 2, reference.uniform32, "Uniform<{}>"),
}
LEADING_UNIFORM = Method("leading_uniform", FLOAT32, 1, 1, leading_uniform32, "LeadingUniform")
BOX_MULLER = {
    FLOAT64: Method("box_muller", FLOAT64, 2, 2, reference.box_muller64, "BoxMuller<{}>"),
    FLOAT32: Method("box_muller", FLOAT32, 1, 2, reference.box_muller32, "BoxMuller<{}>"),
}

# The methods whose groups are pairs, by the name under which a saved state holds their spare.
SPARE_KINDS = {
    "uniform-float32": UNIFORM[FLOAT32],
    "box-muller-float32": BOX_MULLER[FLOAT32],
    "box-muller-float64": BOX_MULLER[FLOAT64],
}
# A position on the device stores the kind of its spare as a number, or 0 if it has none.
SPARE_NUMBERS: dict[Method | None, int] = {m: n for n, m in enumerate(SPARE_KINDS.values(), 1)}


@functools.cache
def _inverse_cdf(working: Dtype, _: int) -> Method:
    def define(words: HostArray) -> HostArray:
        return reference.inverse_cdf(words).astype(working, copy=False)

    return Method("inverse_cdf", working, 1, 1, define, "InverseCdf<{}>")


@functools.cache
def _clt(working: Dtype, terms: int) -> Method:
    def define(words: HostArray) -> HostArray:
        return reference.clt(words, terms).astype(working, copy=False)

    return Method("clt", working, (terms + 1) // 2, 1, define, f"Clt<{{}}, {terms}>", terms)


NORMAL_METHODS: dict[str, Callable[[Dtype, int], Method]] = {
    "box-muller": lambda working, _: BOX_MULLER[working],
    "inverse-cdf": _inverse_cdf,
    "clt": _clt,
}


def error_bound(dtype: Dtype, terms: int = DEFAULT_TERMS) -> float:
    """Return the maximum error of a standard normal, before rounding to float16 or bfloat16."""
    return (1e-14 if dtypes.working(dtype) == FLOAT64 else 1e-5) * (10 if terms > 1000 else 1)


def checked_terms(name: object, terms: object) -> int:
    """Check a normal method's name, and return its number of terms."""
    if not isinstance(name, str) or name not in NORMAL_METHODS:
        raise ValueError(f"method must be one of {', '.join(NORMAL_METHODS)}, not {name!r}")
    if terms is None:
        return DEFAULT_TERMS
    if name != "clt":
        raise ValueError(f"terms applies only to the method 'clt', not to {name!r}")
    count = dtypes.integer(terms, "terms")
    if not 1 <= count <= MAX_TERMS:
        raise ValueError(f"terms must be from 1 to {MAX_TERMS:,}, not {count}")
    return count


def for_normals(name: object, dtype: Dtype, terms: object) -> Method:
    count = checked_terms(name, terms)
    return NORMAL_METHODS[str(name)](dtypes.working(dtype), count)
