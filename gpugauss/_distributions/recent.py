"""A cache for the factors and path plans of recent calls, so that a loop computes each once."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from gpugauss._util.dtypes import HostArray

Value = TypeVar("Value")

_SMALL = 4096  # Up to this many values, comparing bytes is faster than comparing in NumPy.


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
    """A cache of values that are computed from arrays, keyed by the arrays' contents.

    An entry larger than `max_bytes` evicts all the others, and stays until the next is added.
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
        """Cache and return `make(*arrays)`. `size` is its size in bytes, with the arrays."""
        self.entries = self._after_eviction(size)  # Free memory before allocating more.
        copies = tuple([array.copy() for array in arrays])
        value = make(*copies)
        self.entries = (_Entry(kind, copies, size, value), *self._after_eviction(size))
        return value

    def _after_eviction(self, size: int) -> tuple[_Entry[Value], ...]:
        entries = self.entries[: self.max_entries - 1]
        while entries and size + sum([entry.size for entry in entries]) > self.max_bytes:
            entries = entries[:-1]
        return entries
