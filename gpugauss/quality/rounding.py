"""The values that samples can take: those of a dtype, or those that a printed number can."""

import math
from typing import NamedTuple

import numpy as np

from gpugauss import dtypes
from gpugauss.dtypes import FLOAT16, FLOAT32, FLOAT64, Dtype, HostArray, named

_MOST_DIGITS = 12  # Rounding to more than these is beyond any test.


class Rounding(NamedTuple):
    dtype: Dtype = FLOAT64
    decimals: int | None = None  # as in %.3f
    digits: int | None = None  # as in %.3g

    def __str__(self) -> str:
        if self.decimals is not None:
            return f"{self.decimals} decimal{'s' * (self.decimals != 1)}"
        if self.digits is not None:
            return f"{self.digits} significant digit{'s' * (self.digits != 1)}"
        return self.dtype.name

    @np.errstate(all="ignore")
    def __call__(self, exact: HostArray) -> HostArray:
        """Round float64 values. The narrow dtypes go by way of float32, as samplers do."""
        if self.decimals is not None:
            return np.round(exact, self.decimals)
        if self.digits is not None:
            places = self.digits - 1 - np.floor(np.log10(np.maximum(abs(exact), 1e-290)))
            up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
            rounded: HostArray = np.rint(exact * up / down) * down / up
            return rounded
        return exact.astype(dtypes.working(self.dtype)).astype(self.dtype).astype(np.float64)

    def step(self, near: float) -> float:
        """Return the distance between neighbouring values near one, to within a factor of 2."""
        distances = 2.0 ** np.arange(-1074, 1023)
        centre = self(np.array([abs(near)]))
        moves = self(centre + distances) - centre
        return float(moves[moves > 0].min(initial=math.inf))


def _prints_as(values: HostArray, dtype: Dtype) -> bool:
    """Return whether each value is one of the dtype's, in full or in its shortest digits."""
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    single = narrow.astype(np.float32)
    spellings = [single, single.astype(str), *([narrow.astype(str)] if dtype == FLOAT16 else [])]
    return any(np.allclose(form.astype(np.float64), values, 1e-14, 0) for form in spellings)


def of_printed(values: HostArray) -> Rounding:
    """Return the coarsest rounding that could have given these values, read from text."""
    values = values[np.isfinite(values)]
    if not values.size:
        return Rounding()
    decimal = [Rounding(decimals=count) for count in range(_MOST_DIGITS + 1)]
    decimal += [Rounding(digits=count) for count in range(1, _MOST_DIGITS + 1)]
    fitting = [each for each in decimal if np.allclose(each(values), values, 1e-14, 0)]
    narrow = (named("bfloat16"), FLOAT16, FLOAT32)
    fitting += [Rounding(each) for each in narrow if _prints_as(values, each)]
    # Of the roundings that leave the values alone, the coarsest moves other numbers furthest.
    others = values * np.linspace(0.9, 1.1, values.size)
    return max(fitting, key=lambda each: abs(each(others) - others).sum(), default=Rounding())
