"""One sample at a time, for users' Numba loops.

A stream buffers a block of words. The first request for a normal computes the normals of the whole
block, so a scalar loop runs at SIMD speed and gives the same bits as an array draw.
"""

from typing import Any

import numba
from numba import float32, float64, int64, types, uint64

from gpugauss._backends.cpu.compiled.source import machine, methods, owners, pcg
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64, I128, Lanes
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, moved
from gpugauss._sequence.methods import BOX_MULLER, SPARE_NUMBERS, UNIFORM
from gpugauss._sequence.pcg import leap
from gpugauss._util.dtypes import FLOAT32, FLOAT64

_BLOCK = 24  # words. This keeps a stream small enough for malloc's fastest path.
# A stream's first block holds only this many words, at its end. Many streams give few samples.
_FEW = 4
_UNUSED = 2 * _BLOCK  # the value of `_NEXT` before the first block
_HAS_LANES = "avx2" in machine.FEATURES

# The indices of a stream's 8-byte fields, which follow its PCG state. A float64 pair may start at
# an even or an odd word, so there is a table for each case, indexed by the pair's first word.
# _READY has one bit for each pair that has been computed, and the bit _SINGLES for the whole
# float32 table.
_NEXT, _READY, _SPARE_KIND, _SPARE, _OWNER = range(4, 9)
_WORDS, _TABLE = _OWNER + owners.FIELDS, _BLOCK + 3
_EVEN, _ODD, _SINGLE, FIELDS = (_WORDS + _TABLE * place for place in (1, 2, 3, 4))
_EVERY_SECOND, _EVERY_THIRD = (sum(1 << k for k in range(0, _BLOCK, n)) for n in (2, 3))
_WHOLE_PAIRS, _SINGLES = (1 << _BLOCK - 1) - 1, 1 << 62
_NORMAL_64, _NORMAL_32 = SPARE_NUMBERS[BOX_MULLER[FLOAT64]], SPARE_NUMBERS[BOX_MULLER[FLOAT32]]
_UNIFORM_32 = SPARE_NUMBERS[UNIFORM[FLOAT32]]

_inlined = numba.extending.register_jitable(fastmath=False, forceinline=True)


def _box_muller(real: Any, count: int) -> Any:
    def box_muller(builder: Any, words: Any, out: Any) -> None:
        methods.box_muller(Lanes.load(builder, words, I64, count), real).store(out)

    return machine.inline(types.none, ADDRESS, ADDRESS)(box_muller)


@machine.inline(types.none, ADDRESS, ADDRESS, ADDRESS)
def _every_third_pair(builder: Any, words: Any, even: Any, odd: Any) -> None:
    paired = Lanes.load(builder, words, I64, _BLOCK).take(k for k in range(_BLOCK) if k % 3 < 2)
    normals = methods.box_muller(paired, F64).take(k // 3 * 2 + k % 3 % 2 for k in range(_BLOCK))
    normals.store(even)
    normals.store(odd)


@machine.inline(types.none, ADDRESS, ADDRESS)
def _next_block(builder: Any, stream: Any, words: Any) -> None:
    pcg.words_in_lanes(builder, stream, _BLOCK).store(words)


@machine.inline(pcg.WIDE, types.boolean)
def _block_sum(builder: Any, is_one_short: Any) -> Any:
    """Return g for the words of a block, or for one fewer."""
    return builder.select(is_one_short, *(I128(leap(_BLOCK - short)[1]) for short in (1, 0)))


_float32_at, _float64_at = machine.reader(float32, F32), machine.reader(float64, F64)
_block_32, _block_64 = _box_muller(F32, _BLOCK), _box_muller(F64, _BLOCK)
_few_32, _few_64 = _box_muller(F32, _FEW), _box_muller(F64, _FEW)


@_inlined
def _pair_at(place: int) -> int:
    return _EVEN + place + (place & 1) * _TABLE


@_inlined
def _is_third(stream: Any) -> Any:
    """Return whether the previous block's last float64 pair started three words before this one."""
    return stream[_SPARE] == _pair_at(stream[_NEXT] + _BLOCK - 3) + 1


def _prepare(stream: Any, wanted: int, table: int) -> None:
    """Make `wanted` words available, and compute their normals in `table`, unless it is 0."""
    left = max(_BLOCK - stream[_NEXT], 0)
    if left < wanted:
        first = _BLOCK - _FEW if stream[_NEXT] == _UNUSED else 0
        stream[_WORDS] = stream[_WORDS + _BLOCK - 1]
        state, increment = pcg.load(stream, 0), pcg.load(stream, 1)
        if _HAS_LANES and not first:
            _next_block(stream, moved(stream, 8 * (_WORDS + left)))
            state = pcg.jumped(state, increment, _block_sum(left))
        else:
            for place in range(_WORDS + first + left, _WORDS + _BLOCK):
                stream[place], state = pcg.word(state), pcg.stepped(state, increment)
        pcg.store(stream, 0, state)
        stream[_NEXT], stream[_READY] = first, 0
    place = stream[_NEXT]
    skipped = _BLOCK - _FEW if place >= _BLOCK - _FEW else 0
    at = moved(stream, 8 * skipped)
    if table == _SINGLE:
        words, normals = moved(at, 8 * _WORDS), moved(at, 8 * _SINGLE)
        _few_32(words, normals) if skipped else _block_32(words, normals)
        stream[_READY] |= _SINGLES
    elif table and place < 3 and not stream[_READY] and _is_third(stream):
        # Alternating a normal and a uniform, as a Metropolis step does, uses only every third pair.
        at = moved(stream, 8 * place)
        _every_third_pair(moved(at, 8 * _WORDS), moved(at, 8 * _EVEN), moved(at, 8 * _ODD))
        stream[_READY] = _EVERY_THIRD << place & _WHOLE_PAIRS
    elif table:
        odd = place & 1
        words, normals = moved(at, 8 * (_WORDS + odd)), moved(at, 8 * _pair_at(odd))
        _few_64(words, normals) if skipped else _block_64(words, normals)
        stream[_READY] |= _EVERY_SECOND << odd & _WHOLE_PAIRS


def prepare() -> Code:
    return machine.compiled(_prepare, (ADDRESS, INTEGER, INTEGER))


# Users' cached code finds this function by name. With an ordinary Numba call, every draw would
# update the stream's reference count.
PREPARE_SYMBOL = "gpugauss_prepare_stream"
_prepare_by_name = types.ExternalFunction(PREPARE_SYMBOL, types.void(ADDRESS, INTEGER, INTEGER))


@_inlined
def _prepared(stream: Any, wanted: int, table: int) -> None:
    owners.claim(moved(stream, 8 * _OWNER))
    _prepare_by_name(stream, wanted, table)


@_inlined
def start(stream: Any, root: Any, jumps: Any, index: Any) -> None:
    """Initialise `stream` to the start of stream `index`. `jumps` is from `pcg.stream_jumps`."""
    total = pcg.jump_sum(jumps, pcg.wide(index))
    pcg.store(stream, 0, pcg.jumped(pcg.load(root, 0), pcg.load(root, 1), total))
    pcg.store(stream, 1, pcg.load(root, 1))
    stream[_NEXT], stream[_OWNER] = _UNUSED, -1
    stream[_READY] = stream[_SPARE_KIND] = stream[_SPARE] = 0


@_inlined
def raw_uint64(stream: Any) -> Any:
    if stream[_NEXT] >= _BLOCK:
        _prepared(stream, 1, 0)
    place = stream[_NEXT]
    stream[_NEXT], stream[_SPARE_KIND] = place + 1, 0
    return uint64(stream[_WORDS + place])


@_inlined
def uniform_float64(stream: Any) -> Any:
    return int64(raw_uint64(stream) >> uint64(11)) * 2.0**-53


@_inlined
def uniform_float32(stream: Any) -> Any:
    if stream[_SPARE_KIND] == _UNIFORM_32:
        stream[_SPARE_KIND], half = 0, stream[_WORDS + stream[_NEXT] - 1] >> 32
    else:
        half, stream[_SPARE_KIND] = int64(raw_uint64(stream)), _UNIFORM_32
    return float32(half >> 8 & 0xFFFFFF) * float32(2.0**-24)


@_inlined
def normal_float32(stream: Any) -> Any:
    if stream[_SPARE_KIND] == _NORMAL_32:
        stream[_SPARE_KIND] = 0
        return _float32_at(stream, 2 * (_SINGLE + stream[_NEXT]) - 1)
    if stream[_NEXT] >= _BLOCK or not stream[_READY] & _SINGLES:
        _prepared(stream, 1, _SINGLE)
    place = stream[_NEXT]
    stream[_NEXT], stream[_SPARE_KIND] = place + 1, _NORMAL_32
    return _float32_at(stream, 2 * (_SINGLE + place))


@_inlined
def normal_float64(stream: Any) -> Any:
    if stream[_SPARE_KIND] == _NORMAL_64:
        stream[_SPARE_KIND] = 0
        return _float64_at(stream, stream[_SPARE])
    place = stream[_NEXT]
    if not stream[_READY] >> place & 1:
        _prepared(stream, 2, _EVEN)
        place = stream[_NEXT]
    first = _pair_at(place)
    stream[_NEXT], stream[_SPARE_KIND], stream[_SPARE] = place + 2, _NORMAL_64, first + 1
    return _float64_at(stream, first)
