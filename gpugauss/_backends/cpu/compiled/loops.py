"""The inner loop: words through a method and a transform to memory, a vector at a time."""

import ctypes
import functools
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpugauss._backends.cpu.compiled import machine, methods, pcg, transforms
from gpugauss._backends.cpu.compiled.lanes import F16, F32, F64, I8, I16, I32, I64, Lanes
from gpugauss._backends.cpu.compiled.machine import ADDRESS, FEATURES
from gpugauss._util.dtypes import HostArray

# Groups of words in a step. Two registers' worth hide each other's waits.
STEP = 32 if "avx512dq" in FEATURES else 16

# The words or the PCG state, whether it is the state, the output, the steps, the parameters as
# float64, and a CLT sum's terms.
ARGUMENTS = (ADDRESS, types.int64, ADDRESS, types.int64, ADDRESS, types.int64)
_C_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(ARGUMENTS))

# These transforms are so short that making the words is most of the work.
_LIGHT = ("plain", "uniform", "bernoulli", "integers")


class Variant(NamedTuple):
    method: str  # a function of `methods`, or "raw"
    transform: str  # a function of `transforms`
    dtype: str
    in_place: bool = False  # The first parameter is read from the output.
    varies: bool = False  # Each step has its own vector of each parameter.

    @property
    def real(self) -> Any:
        return F64 if self.dtype in ("float64", "uint64", "int64") else F32

    @property
    def parameter(self) -> Any:
        """The type of the parameters. A Bernoulli threshold needs 53 bits in every dtype."""
        return F64 if self.transform == "bernoulli" else self.real

    @property
    def words(self) -> int:
        """In a group, as the loop gets them."""
        return 2 if (self.method, self.real) == ("box_muller", F64) else 1


def _narrowed(x: Lanes, dtype: str) -> Lanes:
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
        samples = getattr(methods, variant.method)(words, variant.real, *options)
    if variant.in_place:
        given = [_stored(samples, variant.dtype, out, step), *given[1:]]
    values: Lanes = getattr(transforms, variant.transform)(samples, *given)
    return values


def _emit(variant: Variant, builder: Any, *arguments: Any) -> None:
    start, is_state, out, steps, parameters, terms = arguments
    count = STEP * variant.words
    listed = getattr(transforms, variant.transform).__code__.co_argcount - 1  # parameters
    terms = Lanes.of(builder, [builder.sitofp(terms, F64)])

    def given(lanes: int, first: Any) -> list[Lanes]:
        places = (builder.add(first, I64(k)) for k in range(listed))
        found = [Lanes.load(builder, parameters, F64, lanes, place) for place in places]
        return [x if variant.parameter == F64 else x.convert("fptrunc", F32) for x in found]

    fixed = given(1, I64(0))

    def write(words: Lanes, step: Any) -> None:
        found = given(STEP, builder.mul(step, I64(listed))) if variant.varies else fixed
        _narrowed(_values(variant, words, found, terms, out, step), variant.dtype).store(out, step)

    def from_state() -> None:
        # Words are made two steps ahead, so that making them and using them overlap.
        is_light = variant.method in ("raw", "uniform") and variant.transform in _LIGHT
        in_lanes = "avx512dq" in FEATURES or (is_light and "avx2" in FEATURES)
        source = (pcg.Parallel if in_lanes else pcg.Serial)(builder, start)
        ahead = cgutils.alloca_once(builder, I64, size=2 * count)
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
            if variant.method != "clt" and not variant.varies:
                from_state()
        with listed_words, cgutils.for_range(builder, steps) as loop:
            write(Lanes.load(builder, start, I64, count, loop.index), loop.index)


_body: Any = None  # Each variant is compiled with its own.


def _loop(start: Any, is_state: int, out: Any, steps: int, parameters: Any, terms: int) -> None:
    _body(start, is_state, out, steps, parameters, terms)


@functools.cache
def loop(variant: Variant) -> Any:
    """Return the loop as a C function, which `call` calls by its address."""

    def body(
        b: Any, start: Any, is_state: Any, out: Any, steps: Any, given: Any, terms: Any
    ) -> None:
        _emit(variant, b, start, is_state, out, steps, given, terms)

    decorator = functools.partial(numba.cfunc, types.none(*ARGUMENTS))
    emitted = machine.inline(types.none, *ARGUMENTS)(body)
    return machine.compiled(decorator, _loop, "_".join(map(str, variant)), _body=emitted)


@machine.inline(types.none, types.int64, *ARGUMENTS)
def call(
    b: Any, at: Any, start: Any, is_state: Any, out: Any, steps: Any, given: Any, terms: Any
) -> None:
    arguments = [start, is_state, out, steps, given, terms]
    signature = ir.FunctionType(cgutils.voidptr_t, [argument.type for argument in arguments])
    b.call(b.inttoptr(at, signature.as_pointer()), arguments)


def apply(variant: Variant, words: HostArray, out: HostArray, parameters: HostArray) -> None:
    """Run a loop on contiguous arrays, whose words fill whole steps."""
    start, to, given = (array.ctypes.data for array in (words, out, parameters))
    _C_LOOP(loop(variant).address)(start, 0, to, words.size // (STEP * variant.words), given, 0)
