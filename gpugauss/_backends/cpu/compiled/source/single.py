"""One sample at a time, for users' loops.

A stream holds a block of words. The first normal that is asked of a block makes all that could be,
so that a loop gets the speed of vectors, and the bits of a fill.
"""

from typing import Any

import numba
from numba import float32, float64, int64, types, uint64

from gpugauss._backends.cpu.compiled.source import machine, methods, owners, pcg
from gpugauss._backends.cpu.compiled.source.lanes import F32, F64, I64, Lanes
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, moved
from gpugauss._sequence.methods import BOX_MULLER, SPARE_NUMBERS, UNIFORM
from gpugauss._util.dtypes import FLOAT32, FLOAT64

_BLOCK = 32  # words
_FEW = 4  # words, at the end of a stream's first block. Many streams give only a few samples.
_UNUSED = 2 * _BLOCK  # `_NEXT` before the first block

# The places of a stream's 8-byte fields, after its PCG state. A float64 pair may start at an even
# or an odd word, so those have a table each, and _READY has a bit for each table.
_NEXT, _READY, _SPARE_KIND, _SPARE, _OWNER = range(4, 9)
_WORDS = _OWNER + owners.FIELDS
_EVEN = _WORDS + _BLOCK + 1
_ODD, _SINGLE, FIELDS = (_EVEN + (_BLOCK + 1) * place for place in (1, 2, 3))
_NORMAL_64, _NORMAL_32 = SPARE_NUMBERS[BOX_MULLER[FLOAT64]], SPARE_NUMBERS[BOX_MULLER[FLOAT32]]
_UNIFORM_32 = SPARE_NUMBERS[UNIFORM[FLOAT32]]

_inlined = numba.extending.register_jitable(fastmath=False, forceinline=True)


def _box_muller(real: Any, count: int) -> Any:
    def box_muller(builder: Any, words: Any, out: Any) -> None:
        methods.box_muller(Lanes.load(builder, words, I64, count), real).store(out)

    return machine.inline(types.none, ADDRESS, ADDRESS)(box_muller)


_float32_at, _float64_at = machine.reader(float32, F32), machine.reader(float64, F64)
_block_32, _block_64 = _box_muller(F32, _BLOCK), _box_muller(F64, _BLOCK)
_few_32, _few_64 = _box_muller(F32, _FEW), _box_muller(F64, _FEW)


def _prepare(stream: Any, wanted: int, table: int) -> None:
    """Have so many words at hand, and the normals of the table that goes with them, if any."""
    left = max(_BLOCK - stream[_NEXT], 0)
    if left < wanted:
        first = _BLOCK - _FEW if stream[_NEXT] == _UNUSED else 0
        stream[_WORDS] = stream[_WORDS + _BLOCK - 1]
        state, increment = pcg.load(stream, 0), pcg.load(stream, 1)
        for place in range(_WORDS + first + left, _WORDS + _BLOCK):
            stream[place], state = pcg.word(state), pcg.stepped(state, increment)
        pcg.store(stream, 0, state)
        stream[_NEXT], stream[_READY] = first, 0
    odd = stream[_NEXT] & 1 if table == _EVEN else 0
    skipped = _BLOCK - _FEW if stream[_NEXT] >= _BLOCK - _FEW else 0
    words = moved(stream, 8 * (_WORDS + skipped + odd))
    normals = moved(stream, 8 * ((_ODD if odd else table) + skipped))
    if table == _SINGLE:
        _few_32(words, normals) if skipped else _block_32(words, normals)
        stream[_READY] |= 4
    elif table:
        _few_64(words, normals) if skipped else _block_64(words, normals)
        stream[_READY] |= 1 << odd


def prepare() -> Code:
    return machine.compiled(_prepare, (ADDRESS, INTEGER, INTEGER))


# Users' cached code finds it by name. Numba would count references to the stream around a call of
# its own kind, at every draw.
PREPARE_SYMBOL = "gpugauss_prepare_stream"
_prepare_by_name = types.ExternalFunction(PREPARE_SYMBOL, types.void(ADDRESS, INTEGER, INTEGER))


@_inlined
def _prepared(stream: Any, wanted: int, table: int) -> None:
    owners.claim(moved(stream, 8 * _OWNER))
    _prepare_by_name(stream, wanted, table)


@_inlined
def start(stream: Any, root: Any, jumps: Any, index: Any) -> None:
    """Put a stream at the start of number `index`, by the table of `pcg.stream_jumps`."""
    total = pcg.jump_sum(jumps, pcg.wide(index))
    pcg.store(stream, 0, pcg.jumped(pcg.load(root, 0), pcg.load(root, 1), total))
    pcg.store(stream, 1, pcg.load(root, 1))
    stream[_NEXT], stream[_READY], stream[_SPARE_KIND], stream[_OWNER] = _UNUSED, 0, 0, -1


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
    if stream[_NEXT] >= _BLOCK or not stream[_READY] & 4:
        _prepared(stream, 1, _SINGLE)
    place = stream[_NEXT]
    stream[_NEXT], stream[_SPARE_KIND] = place + 1, _NORMAL_32
    return _float32_at(stream, 2 * (_SINGLE + place))


@_inlined
def normal_float64(stream: Any) -> Any:
    if stream[_SPARE_KIND] == _NORMAL_64:
        stream[_SPARE_KIND] = 0
        return _float64_at(stream, stream[_SPARE])
    if stream[_NEXT] > _BLOCK - 2 or not stream[_READY] >> (stream[_NEXT] & 1) & 1:
        _prepared(stream, 2, _EVEN)
    place = stream[_NEXT]
    first = place + (_ODD - 1 if place & 1 else _EVEN)
    stream[_NEXT], stream[_SPARE_KIND], stream[_SPARE] = place + 2, _NORMAL_64, first + 1
    return _float64_at(stream, first)
