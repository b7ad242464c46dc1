"""The laws: how parameters turn a method's samples into values, and which parameters are valid."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpugauss import reference
from gpugauss._util import dtypes
from gpugauss._util.dtypes import FLOAT64, Dtype, HostArray
from gpugauss.reference._rounding import rounded_down, rounded_up, uniform_ends


class Rule(NamedTuple):
    """A condition on some parameters. `broken` takes floats or arrays."""

    names: tuple[str, ...]
    broken: Callable[..., Any]
    message: str
    error: type[Exception] = ValueError
    safe_up_to: float = 0  # An array whose type goes no higher cannot break it, and is not read.


@dataclass(frozen=True, eq=False)
class Law:
    reference: Callable[..., HostArray]
    device_type: str
    header: str = "laws.cuh"
    names: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    exact: tuple[str, ...] = ()  # parameters that are not rounded to the working precision
    row: tuple[int, ...] = ()  # the shape of the samples that make one element
    dimension: int = 0  # the values in one element of a multivariate law


def _not_negative(name: str) -> Rule:
    return Rule((name,), lambda x: (x < 0) | (x != x), f"{name} must not be negative or NaN")


def _finite(name: str) -> Rule:
    return Rule((name,), lambda x: (abs(x) == math.inf) | (x != x), f"{name} must be finite")


def _fitting(dtype: Dtype, *names: str) -> tuple[Rule, ...]:
    largest = dtypes.largest(dtype)

    def overflows(x: Any) -> Any:
        return (abs(x) > largest) & (abs(x) < math.inf)

    if dtypes.working(dtype) == FLOAT64:
        return ()
    return tuple(
        Rule((name,), overflows, f"{name} is too large for {dtype}", safe_up_to=largest)
        for name in names
    )


IDENTITY = Law(lambda samples: samples, "Identity")


def affine(dtype: Dtype) -> Law:
    rules = (_not_negative("scale"), *_fitting(dtype, "loc", "scale"))
    return Law(reference.normal, "Affine", names=("loc", "scale"), rules=rules)


def complex_affine(dtype: Dtype) -> Law:
    names = ("loc.real", "loc.imag", "scale")
    rules = (_not_negative("scale"), *_fitting(dtype, *names))
    return Law(reference.complex_normal, "ComplexAffine", names=names, rules=rules, row=(2,))


def lognormal(dtype: Dtype) -> Law:
    rules = (_not_negative("sigma"), *_fitting(dtype, "mean", "sigma"))
    return Law(reference.lognormal, "LogNormal", names=("mean", "sigma"), rules=rules)


def interval(dtype: Dtype) -> Law:
    def holds_no_value(low: Any, high: Any) -> Any:
        return np.greater(*uniform_ends(low, high, dtype))

    names, working = ("low", "high"), dtypes.working(dtype)
    largest = dtypes.largest(working)
    rules: tuple[Rule, ...] = (
        Rule(
            names,
            lambda low, high: (abs(high - low) > largest) | (high - low != high - low),
            f"high - low must be finite in {working}",
            OverflowError,
        ),
        Rule(names, lambda low, high: low > high, "low must not be above high"),
        *_fitting(dtype, *names),
    )
    if dtype != FLOAT64:
        rules += (Rule(names, holds_no_value, f"no {dtype} value lies in [low, high)"),)
    uniform = functools.partial(reference.uniform, dtype=dtype)
    return Law(uniform, "Interval", names=names, rules=rules, exact=names)


def truncated(dtype: Dtype) -> Law:
    def holds_no_value(low: Any, high: Any) -> Any:
        least, greatest = rounded_up(low, dtype), rounded_down(high, dtype)
        return (least > greatest) | (least == math.inf) | (greatest == -math.inf)

    def overflows(loc: Any, scale: Any, low: Any, high: Any) -> Any:
        return ((loc + scale > largest) & (high > largest)) | (
            (loc - scale < -largest) & (low < -largest)
        )

    bounds, largest = ("low", "high"), dtypes.largest(dtype)
    names = ("loc", "scale", *bounds)
    rules: tuple[Rule, ...] = (
        _not_negative("scale"),
        _finite("scale"),
        _finite("loc"),
        *_fitting(dtypes.working(dtype), "loc", "scale"),  # Bounds may hold larger ones in.
        Rule(bounds, lambda low, high: np.logical_not(low < high), "low must be below high"),
        Rule(bounds, holds_no_value, f"no {dtype} value lies between low and high"),
    )
    if dtype.itemsize == 2:
        rules += (Rule(names, overflows, f"loc or scale is too large for {dtype}"),)
    return Law(
        functools.partial(reference.truncated_normal, dtype=dtype),
        "Truncated",
        "truncated.cuh",
        names=names,
        rules=rules,
        exact=bounds,
    )


def correlated(dimension: int, normals: int) -> Law:
    """Return the multivariate law. Its one parameter is a `covariance.Mixing`."""

    def mix(z: HostArray, mixing: Any) -> HostArray:
        return reference.multivariate_normal(z, mixing.mean, mixing.factor.host)

    # On the GPU the mixing is part of the method, which sees whole rows.
    return Law(mix, "Identity", "correlated.cuh", row=(normals,), dimension=dimension)
