"""A recipe is what a draw computes: a method, a law and a dtype, all checked here."""

import functools
import math
from collections.abc import Callable
from typing import Any

from gpugauss._distributions import laws
from gpugauss._distributions.laws import Law
from gpugauss._sequence import methods
from gpugauss._sequence.methods import Method
from gpugauss._util import dtypes
from gpugauss._util.dtypes import COMPLEX, REAL, UINT64, Dtype
from gpugauss.reference._distributions import ORDERED_SUM_LIMIT

STANDARD_COMPLEX = (0.0, 0.0, 1.0)  # the parameters of a complex standard normal


class Recipe:
    __slots__ = (
        "dimension",
        "dtype",
        "element",
        "law",
        "method",
        "samples_per_element",
        "trailing",
        "uses_matmul",
        "values",
    )

    def __init__(self, method: Method, law: Law, dtype: Dtype) -> None:
        self.method = method
        self.law = law
        self.dtype = dtype
        self.samples_per_element = math.prod(
            law.row
        )  # samples for each element of the draw's shape
        is_complex = dtype.kind == "c"
        self.element = dtypes.working(dtype) if is_complex else dtype  # what holds one sample
        self.dimension = law.dimension  # of a multivariate draw
        self.trailing = (law.dimension,) if law.dimension else ()  # the result's further axes
        self.values = law.dimension or self.samples_per_element  # that are stored for each element
        # whether a library's matrix product makes it
        self.uses_matmul = max(self.samples_per_element, self.values) > ORDERED_SUM_LIMIT


def _cached(build: Callable[..., Recipe]) -> Callable[..., Recipe]:
    cached = functools.lru_cache(maxsize=256, typed=True)(build)

    @functools.wraps(build)
    def recipe(*arguments: Any) -> Recipe:
        try:
            return cached(*arguments)
        except TypeError:  # Perhaps an argument has no hash; let the checks name it.
            pass
        return build(*arguments)

    return recipe


def _normal(
    dtype: Dtype, method: str, terms: int | None, law: Callable[[Dtype], Law] | None
) -> Recipe:
    terms = methods.checked_terms(method, terms)
    source = methods.normal_method(method, dtypes.working(dtype), terms)
    return Recipe(source, law(dtype) if law else laws.IDENTITY, dtype)


@_cached
def standard_normal(dtype: object, method: str, terms: int | None) -> Recipe:
    chosen = dtypes.one_of(dtype, REAL + COMPLEX)
    return _normal(chosen, method, terms, laws.complex_affine if chosen.kind == "c" else None)


@_cached
def normal(dtype: object, method: str, terms: int | None) -> Recipe:
    chosen = dtypes.one_of(dtype, REAL + COMPLEX)
    return _normal(
        chosen, method, terms, laws.complex_affine if chosen.kind == "c" else laws.affine
    )


@_cached
def lognormal(dtype: object) -> Recipe:
    return _normal(dtypes.one_of(dtype, REAL), "box-muller", None, laws.lognormal)


@_cached
def multivariate_normal(dtype: object, dimension: int, normals: int) -> Recipe:
    chosen = dtypes.one_of(dtype, REAL)
    return _normal(chosen, "box-muller", None, lambda _: laws.correlated(dimension, normals))


@_cached
def truncated_normal(dtype: object) -> Recipe:
    chosen = dtypes.one_of(dtype, REAL)
    return Recipe(methods.RAW, laws.truncated(chosen), chosen)


@_cached
def random(dtype: object) -> Recipe:
    chosen = dtypes.one_of(dtype, ("float64", "float32"))
    return Recipe(methods.UNIFORM[chosen], laws.IDENTITY, chosen)


@_cached
def uniform(dtype: object) -> Recipe:
    chosen = dtypes.one_of(dtype, REAL)
    return Recipe(methods.UNIFORM[dtypes.working(chosen)], laws.interval(chosen), chosen)


RAW = Recipe(methods.RAW, laws.IDENTITY, UINT64)
