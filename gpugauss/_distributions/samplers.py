"""The distributions that only `gpugauss.torch.override()` offers. No generator has them."""

import dataclasses
import functools

from gpugauss._distributions import base
from gpugauss._distributions.base import CudaStruct, Distribution, Rule, Transform
from gpugauss._sequence.methods import RAW
from gpugauss._util import dtypes
from gpugauss.reference import _samplers

_SIGNED = dataclasses.replace(base.IDENTITY, reference=lambda words: words.view("int64"))
_INTEGERS = Transform(
    reference=_samplers.integers,
    cuda=CudaStruct("samplers.cuh", "Integers"),
    compiled="integers",
    in_place=True,
)


@base.factory
def bernoulli(dtype: object) -> Distribution:
    """1 with probability `p`, and otherwise 0. The same elements are 1 in every dtype."""
    chosen, names = dtypes.one_of(dtype, (*dtypes.REAL, "bool")), ("p",)
    transform = Transform(
        reference=functools.partial(_samplers.bernoulli, dtype=chosen),
        cuda=CudaStruct("samplers.cuh", "Bernoulli"),
        compiled="bernoulli",
        in_place=False,
    )
    rules = base.not_negative("p"), Rule(names, lambda p: p > 1, "p must not be above 1")
    return Distribution(RAW, chosen, transform, names, rules, exact=names)


@base.factory
def exponential(dtype: object) -> Distribution:
    chosen, names = dtypes.one_of(dtype, dtypes.REAL), ("scale",)
    transform = Transform(
        reference=functools.partial(_samplers.exponential, dtype=chosen),
        cuda=CudaStruct("samplers.cuh", "Exponential"),
        compiled="exponential",
        in_place=False,
    )
    rules = base.not_negative("scale"), *base.within_range(dtypes.working(chosen), "scale")
    return Distribution(RAW, chosen, transform, names, rules)


@base.factory
def signed_words(dtype: object) -> Distribution:
    """The stream's words as int64, which wraps from 2^63 on."""
    return Distribution(RAW, dtypes.one_of(dtype, ("int64",)), _SIGNED)


@base.factory
def integers(dtype: object) -> Distribution:
    """Integers from 0 to count - 1. With an earlier draw as `carry`, each uses two words."""
    chosen, names = dtypes.one_of(dtype, ("int64",)), ("carry", "count_high", "count_low")
    rules = tuple(map(base.not_negative, names[1:]))  # A carry wraps, as the values do.
    return Distribution(RAW, chosen, _INTEGERS, names, rules, exact=names)
