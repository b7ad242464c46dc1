"""The inner loop: apply a method and a transform to words and store them, one vector at a time."""

import functools
from typing import Any

from numba.core import cgutils

from gpugauss._backends.cpu.compiled.recipes import Variant
from gpugauss._backends.cpu.compiled.source import machine, methods, pcg, transforms
from gpugauss._backends.cpu.compiled.source.lanes import F16, F32, F64, I8, I16, I32, I64, Lanes
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, FEATURES, INTEGER, Code

# Groups of words per iteration: two registers' worth, to hide latency.
STEP = 32 if "avx512dq" in FEATURES else 16

# The arguments are: the words or the PCG state, a flag that is set for a state, the output, the
# number of iterations, the parameters as float64, and the number of terms in a CLT sum.
ARGUMENTS = (ADDRESS, INTEGER, ADDRESS, INTEGER, ADDRESS, INTEGER)
call = machine.caller(*ARGUMENTS)

# These transforms are so cheap that generating the words is most of the work.
_LIGHT = ("plain", "uniform", "bernoulli", "integers")


def _real(variant: Variant) -> Any:
    return F64 if variant.is_double else F32


def narrowed(x: Lanes, dtype: str) -> Lanes:
    if dtype == "bool":
        return x.convert("zext", I8)
    if x.bits == 1:  # A condition is stored as 0 or 1.
        x = x.convert("uitofp", F64 if dtype == "float64" else F32)
    if dtype == "float16":
        return x.convert("fptrunc", F16)
    if dtype != "bfloat16":
        return x
    bits = x.view(I32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return nearest.where(x.is_nan(), 0x7FC0).convert("trunc", I16)


def _stored(like: Lanes, dtype: str, out: Any, step: Any) -> Lanes:
    element = {"float16": F16, "bfloat16": I16}.get(dtype, like.element)
    values = Lanes.load(like.builder, out, element, like.count, step)
    if dtype == "bfloat16":
        return (values.convert("zext", I32) << 16).view(F32)
    return values.convert("fpext", F32) if dtype == "float16" else values


def _values(
    variant: Variant, words: Lanes, given: list[Lanes], terms: Lanes, out: Any, step: Any
) -> Lanes:
    samples = words
    if variant.method != "raw":
        options = [words.like(terms)] if variant.method == "clt" else []
        samples = getattr(methods, variant.method)(words, _real(variant), *options)
    if variant.in_place:
        given = [_stored(samples, variant.dtype, out, step), *given[1:]]
    values: Lanes = getattr(transforms, variant.transform)(samples, *given)
    return values


def _emit(variant: Variant, builder: Any, *arguments: Any) -> None:
    start, is_state, out, steps, parameters, terms = arguments
    count = STEP * variant.words
    listed = getattr(transforms, variant.transform).__code__.co_argcount - 1  # parameters
    terms = Lanes.of(builder, [builder.sitofp(terms, F64)])

    given = [Lanes.load(builder, parameters, F64, 1, place) for place in range(listed)]
    if not variant.is_double and variant.transform != "bernoulli":  # Its threshold needs 53 bits.
        given = [x.convert("fptrunc", F32) for x in given]

    def write(words: Lanes, step: Any) -> None:
        narrowed(_values(variant, words, given, terms, out, step), variant.dtype).store(out, step)

    def from_state() -> None:
        # Generate words two iterations ahead, so that generating and using them overlap.
        is_light = variant.method in ("raw", "uniform") and variant.transform in _LIGHT
        in_lanes = "avx512dq" in FEATURES or (is_light and "avx2" in FEATURES)
        source = (pcg.Parallel if in_lanes else pcg.Serial)(builder, start)
        ahead = machine.room(builder, 2 * count)
        with cgutils.for_range(builder, I64(2)) as loop:
            source.write(builder.gep(ahead, [builder.mul(loop.index, I64(count))]), count)
        with cgutils.for_range(builder, steps) as loop:
            slot = builder.gep(ahead, [builder.mul(builder.and_(loop.index, I64(1)), I64(count))])
            words = Lanes.load(builder, slot, I64, count)
            source.write(slot, count)
            write(words, loop.index)

    with builder.if_else(builder.icmp_unsigned("!=", is_state, I64(0))) as (
        generated,
        listed_words,
    ):
        with generated:
            if variant.method != "clt":
                from_state()
        with listed_words, cgutils.for_range(builder, steps) as loop:
            write(Lanes.load(builder, start, I64, count, loop.index), loop.index)


def loop(variant: Variant) -> Code:
    return machine.emitted(functools.partial(_emit, variant), ARGUMENTS)
