"""Cursors that start at a key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugauss._sequence.cursor import BatchCursor, Cursor, Position
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.span import Span
from gpugauss._util.dtypes import AnyArray, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.torch._keys import WORDS, Key

_CAPTURE_REASON = (
    "a replay would repeat its numbers; give generator=gpugauss.default_rng(seed, capturable=True),"
    " or draw outside the graph"
)


class KeyState(PcgState):
    """A key's PCG state. It is unpacked only on demand, since most writers take it packed."""

    __slots__ = ()

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    def __getattr__(self, name: str) -> Any:
        return getattr(PcgState.unpack(self.packed), name)


class KeyCursor(Cursor):
    """The stream of one call. The key is taken last, so a call that raises consumes no key."""

    capture_refusal = _CAPTURE_REASON

    def __init__(self, key: Key) -> None:
        self._key: Key | None = key

    def start(self) -> None:
        if key := self._key:
            self.seek(Position(PcgState.unpack(key())))
            self._key = None

    def take(self, method: Method, count: int) -> tuple[PcgState, int]:
        self.start()
        return super().take(method, count)


class RowsCursor(BatchCursor):
    """Like `KeyCursor`, but with one key for each row."""

    capture_refusal = _CAPTURE_REASON

    def __init__(self, keys: Sequence[Key]) -> None:
        super().__init__(Position(SUMS), np.empty((len(keys), WORDS), np.uint64))
        self._keys = keys

    def start(self) -> None:
        if keys := self._keys:
            packed = b"".join(key() for key in keys)
            self.seeds = MirroredArray(np.frombuffer(packed, np.uint64).reshape(-1, WORDS))
            self._keys = ()

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        self.start()
        return super().reserve_array(method, shape, each, out)
