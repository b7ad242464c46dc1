"""A thread's record of what its draws used, kept only for as long as a bookmark points into it."""

import collections
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

# At least this many entries after a bookmark are kept, and at most twice as many.
CAPACITY = 1 << 15


class _Page(list[tuple[Hashable, Any]]):
    """Pairs of a name and a value. Unlike a plain list, it can be referenced weakly."""


class Bookmark(NamedTuple):
    page: _Page
    start: int


class Tape:
    """Pages overlap, so that a bookmark needs only one of them, and keeps no later one alive."""

    def __init__(self) -> None:
        self.pages: list[weakref.ref[_Page]] = []  # those still being written, the newest first

    def bookmark(self) -> Bookmark:
        page = self.pages[0]() if self.pages else None
        if page is None or len(page) >= CAPACITY:
            self.pages.insert(0, weakref.ref(page := _Page()))
        return Bookmark(page, len(page))

    def write(self, name: Hashable, value: Any, weight: int = 1) -> None:
        """Add an entry. A large value has a `weight`, and counts as that many entries."""
        entries = [(name, value), *[(None, None)] * (weight - 1)]
        for reference in self.pages[:]:
            if (page := reference()) is None or len(page) >= 2 * CAPACITY:
                self.pages.remove(reference)
            else:
                page.extend(entries)


class Reader:
    """Gives the values that were written after a bookmark, in order for each name."""

    def __init__(self, bookmark: Bookmark) -> None:
        page, start = bookmark
        self.is_cut_short = len(page) >= 2 * CAPACITY
        self._unread = map(page.__getitem__, range(start, len(page)))
        self._passed: dict[Hashable, Any] = collections.defaultdict(collections.deque)

    def read(self, name: Hashable) -> Any:
        """Return the next value with this name, or None if there is no more."""
        if waiting := self._passed.get(name):
            return waiting.popleft()
        for found, value in self._unread:
            if found == name:
                return value
            self._passed[found].append(value)
        return None
