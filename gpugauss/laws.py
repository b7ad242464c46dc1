"""The laws: how parameters turn a method's samples into values, and which parameters are valid."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpugauss import dtypes, reference
from gpugauss.dtypes import FLOAT32, Dtype, HostArray
from gpugauss.reference.truncated import rounded_up

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Rule(NamedTuple):
    """A condition on some parameters. `broken` takes floats or arrays."""

    names: tuple[str, ...]
    broken: Callable[..., Any]
    message: str
    error: type[Exception] = ValueError
    float64_only: bool = False  # Narrower arrays cannot break it, and are not read.


@dataclass(frozen=True, eq=False)
class Law:
    reference: Callable[..., HostArray]
    device_type: str
    header: str = "laws.cuh"
    names: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()
    exact: tuple[str, ...] = ()  # parameters that are not rounded to the working precision
    row: tuple[int, ...] = ()  # the shape of the samples that make one element


def _not_negative(name: str) -> Rule:
    return Rule((name,), lambda x: (x < 0) | (x != x), f"{name} must not be negative or NaN")


def _finite(name: str) -> Rule:
    return Rule((name,), lambda x: (abs(x) == math.inf) | (x != x), f"{name} must be finite")


def _fitting(dtype: Dtype, *names: str) -> tuple[Rule, ...]:
    def overflows(x: Any) -> Any:
        return (abs(x) > _FLOAT32_MAX) & (abs(x) < math.inf)

    if dtypes.working(dtype) != FLOAT32:
        return ()
    return tuple(
        Rule((name,), overflows, f"{name} is too large for {dtype}", float64_only=True)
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
    names = ("low", "high")
    largest = float(np.finfo(dtype).max)
    rules = (
        Rule(
            names,
            lambda low, high: (abs(high - low) > largest) | (high - low != high - low),
            f"high - low must be finite in {dtype}",
            OverflowError,
        ),
        Rule(names, lambda low, high: low > high, "low must not be above high"),
        *_fitting(dtype, *names),
    )
    return Law(reference.uniform, "Interval", names=names, rules=rules)


def truncated(dtype: Dtype) -> Law:
    def holds_no_value(low: Any, high: Any) -> Any:
        least, greatest = rounded_up(low, dtype), -rounded_up(-high, dtype)
        return (least > greatest) | (least == math.inf) | (greatest == -math.inf)

    bounds = ("low", "high")
    rules = (
        _not_negative("scale"),
        _finite("scale"),
        _finite("loc"),
        *_fitting(dtype, "loc", "scale"),
        Rule(bounds, lambda low, high: np.logical_not(low < high), "low must be below high"),
        Rule(bounds, holds_no_value, f"no {dtype} value lies between low and high"),
    )
    return Law(
        functools.partial(reference.truncated_normal, dtype=dtype),
        "Truncated",
        "truncated.cuh",
        names=("loc", "scale", *bounds),
        rules=rules,
        exact=bounds,
    )


def correlated(dimension: int) -> Law:
    """Return the multivariate law. Its one parameter is a `covariance.Mixing`."""

    def mix(z: HostArray, mixing: Any) -> HostArray:
        return reference.multivariate_normal(z, mixing.mean, mixing.factor.host)

    # On the GPU the mixing is part of the method, which sees whole rows.
    return Law(mix, "Identity", "correlated.cuh", row=(dimension,))
