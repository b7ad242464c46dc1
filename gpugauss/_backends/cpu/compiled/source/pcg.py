"""PCG64DXSM in compiled code: a word at a time, or a vector of them, and its jumps."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpugauss._backends.cpu.compiled.source.lanes import I64, I128, Lanes
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, inline
from gpugauss._sequence.pcg import DIGIT_BITS, MULTIPLIER, leap

WIDE = types.Integer("uint128")
_LOW_HALF = (1 << 32) - 1


def _halves(builder: Any, wide: Any) -> tuple[Any, Any]:
    return builder.trunc(wide, I64), builder.trunc(builder.lshr(wide, I128(64)), I64)


def _output(low: Lanes, high: Lanes) -> Lanes:
    mixed = (high ^ high >> 32) * MULTIPLIER
    return (mixed ^ mixed >> 48) * (low | 1)


def _word(builder: Any, state: Any) -> Any:
    word = _output(*(Lanes.of(builder, [half]) for half in _halves(builder, state)))
    return builder.bitcast(word.value, I64)


def _stepped(builder: Any, state: Any, increment: Any) -> Any:
    low, high = _halves(builder, state)
    product = builder.mul(builder.zext(low, I128), I128(MULTIPLIER))
    low, carried = _halves(builder, builder.add(product, increment))
    # This empty assembly stops LLVM from reordering the sum, which would add latency to each step.
    carried = builder.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [carried], False)
    high = builder.zext(builder.add(builder.mul(high, I64(MULTIPLIER)), carried), I128)
    return builder.or_(builder.shl(high, I128(64)), builder.zext(low, I128))


def _wide_at(builder: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(address, I128.as_pointer()), [index])


def _load(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(_wide_at(builder, address, index), align=1)


word = inline(types.int64, WIDE)(_word)
stepped = inline(WIDE, WIDE, WIDE)(_stepped)
load = inline(WIDE, ADDRESS, types.int64)(_load)


@inline(types.none, ADDRESS, types.int64, WIDE)
def store(builder: Any, address: Any, index: Any, value: Any) -> None:
    builder.store(value, _wide_at(builder, address, index), align=1)


@inline(WIDE, types.int64)
def wide(builder: Any, value: Any) -> Any:
    return builder.zext(value, I128)


@inline(WIDE, WIDE, WIDE, WIDE)
def times_plus(builder: Any, x: Any, factor: Any, term: Any) -> Any:
    return builder.add(builder.mul(x, factor), term)


@inline(WIDE, WIDE, WIDE, WIDE)
def jumped(builder: Any, state: Any, increment: Any, total: Any) -> Any:
    """Return the state after m steps, given g(m)."""
    first_step = builder.add(builder.mul(state, I128(MULTIPLIER - 1)), increment)
    return builder.add(builder.mul(first_step, total), state)


@inline(WIDE, types.int64, WIDE)
def jump_sum(builder: Any, table: Any, count: Any) -> Any:
    """Return g for a jump of `count` units, given the address of that unit's `jump_table`."""
    values, sums = 1 << DIGIT_BITS, builder.inttoptr(table, I128.as_pointer())
    total, left, place = (cgutils.alloca_once_value(builder, x) for x in (I128(0), count, sums))
    test, body, end = (builder.append_basic_block(name) for name in ("test", "digit", "jumped"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(builder.icmp_unsigned("!=", builder.load(left), I128(0)), body, end)
    builder.position_at_end(body)
    digit = builder.and_(builder.trunc(builder.load(left), I64), I64(values - 1))
    entry = builder.gep(builder.load(place), [digit])
    product = builder.mul(builder.load(total), _load(builder, entry, I64(values)))
    builder.store(builder.add(product, _load(builder, entry, I64(0))), total)
    builder.store(builder.lshr(builder.load(left), I128(DIGIT_BITS)), left)
    builder.store(builder.gep(builder.load(place), [I64(2 * values)]), place)
    builder.branch(test)
    builder.position_at_end(end)
    return builder.load(total)


def words_in_lanes(builder: Any, start: Any, count: int) -> Lanes:
    """Return the words that follow a state. Each lane jumps from that state to its own."""
    state, increment = (_load(builder, start, I64(place)) for place in range(2))
    first_step = builder.add(builder.mul(state, I128(MULTIPLIER - 1)), increment)
    halves = *_halves(builder, state), *_halves(builder, first_step)
    low, high, step_low, step_high = (Lanes.of(builder, [half]) for half in halves)
    sums = zip(*(divmod(leap(steps)[1], 1 << 64) for steps in range(count)), strict=True)
    sum_high, sum_low = (Lanes(builder, ir.VectorType(I64, count)(list(half))) for half in sums)
    carried = sum_low.high_product(step_low, low)
    return _output(
        sum_low * step_low + low, carried + sum_low * step_high + sum_high * step_low + high
    )


class Serial:
    """Emits code that makes one word at a time, on the integer units that methods leave idle."""

    def __init__(self, builder: Any, start: Any) -> None:
        self._builder, self._increment = builder, _load(builder, start, I64(1))
        self._state = cgutils.alloca_once_value(builder, _load(builder, start, I64(0)))

    def next_state(self) -> Any:
        state = self._builder.load(self._state)
        self._builder.store(_stepped(self._builder, state, self._increment), self._state)
        return state

    def write(self, words: Any, count: int) -> None:
        builder = self._builder
        for place in range(count):
            builder.store(_word(builder, self.next_state()), builder.gep(words, [I64(place)]))


class Parallel(Serial):
    """Emits code that makes words in SIMD lanes. Each lane jumps over the other lanes' words."""

    LANES = 16

    def __init__(self, builder: Any, start: Any) -> None:
        super().__init__(builder, start)
        states = [_halves(builder, self.next_state()) for _ in range(self.LANES)]
        self._halves = [
            cgutils.alloca_once_value(builder, Lanes.of(builder, halves).value)
            for halves in zip(*states, strict=True)
        ]
        self._power, total = leap(self.LANES)
        term = _halves(builder, builder.mul(self._increment, I128(total)))
        self._term = [Lanes.of(builder, [half] * self.LANES) for half in term]

    def write(self, words: Any, count: int) -> None:
        builder, (term_low, term_high) = self._builder, self._term
        power_high, power_low = divmod(self._power, 1 << 64)
        power_1, power_0 = divmod(power_low, 1 << 32)
        for place in range(count // self.LANES):
            low, high = (Lanes(builder, builder.load(half)) for half in self._halves)
            _output(low, high).store(words, place)
            # SIMD has only a 32 x 32 -> 64-bit multiply. None of these sums can overflow.
            low_0, low_1 = low & _LOW_HALF, low >> 32
            first = low_0 * power_0 + (term_low & _LOW_HALF)
            second = low_1 * power_0 + (first >> 32) + (term_low >> 32)
            third = low_0 * power_1 + (second & _LOW_HALF)
            carried = low_1 * power_1 + (second >> 32) + (third >> 32)
            high = carried + low * power_high + high * power_low + term_high
            builder.store((third << 32 | first & _LOW_HALF).value, self._halves[0])
            builder.store(high.value, self._halves[1])
