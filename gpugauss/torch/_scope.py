"""Which samplers are overridden: now, or when the draw that `backward()` repeats was first made."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from gpugauss._util.forks import LOCK
from gpugauss.torch import _history, _keys, _private
from gpugauss.torch._history import Backward, Period, Record, this_thread

OFF, NORMAL, ALL = range(3)  # Each level overrides more samplers than the one before.
LEVELS = {"normal": NORMAL, "all": ALL}

_UNKNOWN = (
    "backward() is repeating a draw, and it is not known whether gpugauss.torch.override() applied"
    " to it in the forward pass, so the gradient could be wrong. One seed may have been used both"
    f" with and without the override, or over {2 * _history.GENERATION:,} draws made since. Enter"
    " override() inside the function that draws, or call gpugauss.torch.enable() at the start of"
    " the program"
)


class Entry:
    """One active override."""

    def __init__(self, level: int) -> None:
        self.level, self.place = level, (this_thread.identity, _private.backward_id())


class Scope:
    """The overrides of the process. If several are active, the highest level applies."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._history = _history.History(int)
        self._first: Period | None = None  # Draws before this period were not recorded.
        self._now = OFF, Period()
        self._paused: set[object] = set()  # threads

    @property
    def current_level(self) -> int:
        return self._now[0]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave this thread's draws to PyTorch."""
        self._paused.add(this_thread.identity)
        try:
            yield
        finally:
            self._paused.discard(this_thread.identity)

    def enter(self, level: int) -> Entry:
        with LOCK:
            self._entries.append(entry := Entry(level))
            self._switch()
            self._first = self._first or self._now[1]
        return entry

    def leave(self, entry: Entry) -> None:
        with LOCK:
            self._entries.remove(entry)
            self._switch()

    def _switch(self) -> None:
        self._now[1].close()
        self._now = max((entry.level for entry in self._entries), default=OFF), Period()

    def key(self, generator: torch.Generator | None, index: int, needed: int) -> _keys.Key | None:
        """Return a function that takes a sampler's key, or None to use PyTorch's own kernel."""
        if generator is not None and not _keys.is_pytorchs(generator):
            return None
        now = self._now
        is_on_cpu = index < 0 if generator is None else generator.device == _keys.CPU
        if now[0] >= needed and is_on_cpu and not self._paused and not _private.current_node():
            # This avoids peeking at the key.
            return functools.partial(self._recorded_key, generator, now)
        is_ours = self.level(generator, index, needed) >= needed
        return _keys.source(generator, index) if is_ours else None

    def _recorded_key(self, generator: torch.Generator | None, now: tuple[int, Period]) -> bytes:
        self._history.add(hash(key := _keys.from_cpu(generator)), *now)
        return key

    def level(self, generator: torch.Generator | None, index: int, needed: int = ALL) -> int:
        """Return the level for a generator's next draw, on the device with this `cuda_index`.

        Levels above `needed` are not distinguished.
        """
        if self._paused and this_thread.identity in self._paused:
            return OFF
        level, period = self._now
        if index >= 0 and torch.cuda.is_current_stream_capturing():
            return level  # A generator's position cannot be read during a capture.
        name = _keys.position(generator, index)
        if (node := _private.current_node()) is None:
            self._history.add(name, level, period)
            return level
        backward = Backward.current()
        place, number = (this_thread.identity, backward.number), node._sequence_nr()
        entered = max((e.level for e in self._entries[:] if e.place == place), default=OFF)
        if entered >= needed:  # The function that is being repeated has entered the override.
            if backward.doubts & {(number, name), (number, None)}:
                raise RuntimeError(_UNKNOWN)
            repeated: int | None = entered
        elif (repeated := backward.inherited(name)) is None:
            repeated = self._repeated(name, node, backward, entered, needed)
        if repeated is None:  # A new draw, such as one in a hook that adds gradient noise.
            self._history.add(name, level, backward)
            # It could also be a draw from before the first override, in the same function.
            if level > entered:
                backward.doubts.add((number, None))
            repeated = level
        backward.repeats[name] = repeated
        return repeated

    def _repeated(
        self, name: int, node: Any, backward: Backward, entered: int, needed: int
    ) -> int | None:
        """Return the level that the forward pass had, or None if it made no such draw."""

        def distinct(levels: Any) -> set[int]:
            return {min(max(level, entered), needed) for level in levels}

        number, first = node._sequence_nr(), self._first
        records = self._history.find(name, number)
        found = _history.candidates(records, node)
        if len(levels := distinct(r.value for r in found)) > 1 and _history.is_one_thread(found):
            levels = distinct(r.value for r in found if _period_contains(r, number)) or levels
        if not any(record.node <= number for record in records):
            if first and number < first.start and all(r.thread is first.thread for r in records):
                return entered
            levels |= distinct(self._history.forgotten(number))
            if not records and levels - {entered}:  # It may come from before the first override.
                backward.doubts.add((number, None))
        if len(levels) > 1:
            raise RuntimeError(_UNKNOWN)
        if levels and min(levels) > min(distinct(r.value for r in records), default=ALL):
            # This level is wrong if the function later draws from the same seed under an override.
            backward.doubts.add((number, name))
        return min(levels, default=None)


def _period_contains(record: Record, node: int) -> bool:
    return record.is_in_its_period and record.period.start <= node < record.period.end


scope = Scope()
