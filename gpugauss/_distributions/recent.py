"""The factors or path plans of recent calls, kept so that a loop does not compute them again."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gpugauss._util.dtypes import HostArray

Value = TypeVar("Value")

_SMALL = 4096  # values. Up to here, comparing two arrays' bytes is quicker than comparing in NumPy.


class _Entry(NamedTuple, Generic[Value]):
    kind: object
    arrays: tuple[HostArray, ...]
    size: int
    value: Value


def _is_equal(kept: HostArray, given: HostArray) -> bool:
    if kept.shape != given.shape or kept.dtype != given.dtype:
        return False
    if kept.size <= _SMALL:
        return kept.tobytes() == given.tobytes()
    return kept.item(-1) == given.item(-1) and bool((kept == given).all())


class Recent(Generic[Value]):
    """Values that were made from arrays, found again by the arrays' contents.

    An entry that is larger than `max_bytes` is kept alone, until the next new one.
    """

    def __init__(self, max_entries: int, max_bytes: float = math.inf) -> None:
        self.max_entries, self.max_bytes = max_entries, max_bytes
        # The newest is first. Threads replace the whole tuple, and need no lock.
        self.entries: tuple[_Entry[Value], ...] = ()

    def find(self, kind: object, arrays: tuple[HostArray, ...]) -> Value | None:
        for entry in self.entries:
            if entry.kind == kind and all(map(_is_equal, entry.arrays, arrays)):
                return entry.value
        return None

    def add(
        self, kind: object, arrays: tuple[HostArray, ...], make: Callable[..., Value], size: int = 0
    ) -> Value:
        """Keep and return `make(*arrays)`. With copies of the arrays, it takes `size` bytes."""
        self.entries = self._leaving_room(size)  # Free the room before taking more.
        copies = tuple([array.copy() for array in arrays])
        value = make(*copies)
        self.entries = (_Entry(kind, copies, size, value), *self._leaving_room(size))
        return value

    def _leaving_room(self, size: int) -> tuple[_Entry[Value], ...]:
        entries = self.entries[: self.max_entries - 1]
        while entries and size + sum([entry.size for entry in entries]) > self.max_bytes:
            entries = entries[:-1]
        return entries
