"""Inferring from the numbers in a text file how they were rounded."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import numpy as np

from gpugauss._check import inference
from gpugauss._check.hypothesis import Rounding
from gpugauss._util.dtypes import FLOAT16, FLOAT32, Dtype, HostArray, named

_MAX_DIGITS = 14  # With more digits, a number is effectively unrounded.
# With fewer distinct values, round numbers may be a fault of the sampler, so only the printed
# digits are used.
_MIN_VALUES = 30


def _is_near(left: HostArray, right: HostArray) -> HostArray:
    return np.isclose(left, right, 2e-15, 0)


def _prints_as(values: HostArray, dtype: Dtype) -> bool:
    """Return whether each value is a value of `dtype`, printed in full or in shortest form."""
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    single = narrow.astype(np.float32)
    if np.allclose(single.astype(np.float64), values, 1e-14, 0):
        return True
    spellings = [single, *([narrow] if dtype == FLOAT16 else [])]
    return any(_is_near(form.astype(str).astype(np.float64), values).all() for form in spellings)


def _formats(numbers: Iterable[Decimal]) -> list[Rounding]:
    """Return the two formats with the fewest digits that could have written these numbers."""
    spellings = [number.as_tuple() for number in numbers if number.is_finite()]
    digits = max(len(spelling.digits) for spelling in spellings)
    decimals = max(0, *(-int(spelling.exponent) for spelling in spellings))
    if digits > _MAX_DIGITS or decimals > 290:
        return []
    return [Rounding(decimals=decimals), Rounding(digits=digits)]


def _may_be_bfloat16(values: HostArray, formats: Sequence[Rounding]) -> bool:
    """Test approximately, without importing ml_dtypes, which is slow."""
    fractions, exponents = np.frexp(values)
    nearest = np.ldexp(np.rint(fractions * 256) / 256, exponents)
    return any(np.isclose(f(nearest), values, 1e-6, 0).mean() > 0.5 for f in (Rounding(), *formats))


def _candidates(values: HostArray, formats: Sequence[Rounding]) -> Iterator[Rounding]:
    yield from formats
    coarsest = [named("bfloat16")] if _may_be_bfloat16(values, formats) else []
    for dtype in *coarsest, FLOAT16, FLOAT32:
        if _prints_as(values, dtype):
            yield Rounding(dtype)
        for narrowed in (printed._replace(dtype=dtype) for printed in formats):
            # A power of ten may have been printed from the dtype's next value up, and not from its
            # nearest one.
            nearest, above = narrowed(values), narrowed(values * (1 + 2.0**-8))
            if (_is_near(nearest, values) | _is_near(above, values)).all():
                yield narrowed


def rounding_of(values: HostArray, texts: Sequence[str]) -> Rounding:
    """Return the most likely rounding of these values. `texts` shows how some were printed."""
    distinct, counts = inference.some_distinct(values)
    written = [number for number in map(Decimal, texts) if number.is_finite()]
    if not written:
        return Rounding()
    if distinct.size >= _MIN_VALUES:  # They may have been rounded before they were printed.
        written = [Decimal(repr(value)).normalize() for value in distinct.tolist()]
    formats = _formats(written)
    if not distinct.any():
        return formats[0] if formats else Rounding()
    counts, distinct = counts[distinct != 0], distinct[distinct != 0]  # Some samplers give zeros.
    return inference.likeliest(_candidates(distinct, formats), distinct, counts)
