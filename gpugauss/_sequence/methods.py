"""The sampling methods: how each turns a group of words into samples, in NumPy and in CUDA."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from gpugauss import reference
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT32, FLOAT64, Dtype, HostArray

DEFAULT_TERMS = 12
MAX_TERMS = 65536


@dataclass(frozen=True, eq=False)
class Method:
    words: int  # in a group
    samples: int  # in a group
    reference: Callable[[HostArray], HostArray]
    header: str
    device_type: str


RAW = Method(1, 1, lambda words: words, "uniform.cuh", "Raw")
UNIFORM = {
    FLOAT64: Method(1, 1, reference.uniform64, "uniform.cuh", "Uniform<double>"),
    FLOAT32: Method(1, 2, reference.uniform32, "uniform.cuh", "Uniform<float>"),
}
BOX_MULLER = {
    FLOAT64: Method(2, 2, reference.box_muller64, "box_muller.cuh", "BoxMuller<double>"),
    FLOAT32: Method(1, 2, reference.box_muller32, "box_muller.cuh", "BoxMuller<float>"),
}

# The methods whose groups are pairs, by the name under which a saved state holds their spare.
SPARE_KINDS = {
    "uniform-float32": UNIFORM[FLOAT32],
    "box-muller-float32": BOX_MULLER[FLOAT32],
    "box-muller-float64": BOX_MULLER[FLOAT64],
}
# A position on the device holds a spare by number, and 0 for none.
SPARE_NUMBERS: dict[Method | None, int] = {m: n for n, m in enumerate(SPARE_KINDS.values(), 1)}


def _unpaired(
    words: int, define: Callable[[HostArray], HostArray], working: Dtype, header: str, name: str
) -> Method:
    name = name.format("double" if working == FLOAT64 else "float")
    return Method(words, 1, lambda group: define(group).astype(working, copy=False), header, name)


@functools.cache
def _inverse_cdf(working: Dtype, _: int) -> Method:
    return _unpaired(1, reference.inverse_cdf, working, "inverse_cdf.cuh", "InverseCdf<{}>")


@functools.cache
def _clt(working: Dtype, terms: int) -> Method:
    define = functools.partial(reference.clt, terms=terms)
    return _unpaired((terms + 1) // 2, define, working, "clt.cuh", f"Clt<{{}}, {terms}>")


NORMAL_METHODS: dict[str, Callable[[Dtype, int], Method]] = {
    "box-muller": lambda working, _: BOX_MULLER[working],
    "inverse-cdf": _inverse_cdf,
    "clt": _clt,
}


def error_bound(dtype: Dtype, terms: int = DEFAULT_TERMS) -> float:
    """Return how far a standard normal may be from its definition, before any narrower rounding."""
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
