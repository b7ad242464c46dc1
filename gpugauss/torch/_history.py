"""Remembering how each draw was made, so that `backward()` can repeat it.

Checkpoints and adjoint solvers rewind a generator in `backward()` and draw again. The gradient is
correct only if they get the same noise, but by then an override may have begun or ended, or another
thread may have advanced the generator. So each draw is recorded under a name that rewinding
reproduces: the generator's position.

With one seed, several forward passes can produce the same name. They are distinguished by
autograd's node numbers, which increase in each thread. If the name is still ambiguous, the draw
raises.
"""

import functools
import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from gpugauss._util.forks import LOCK
from gpugauss.torch import _private

GENERATION = 1 << 15  # names in one generation of a History
RECORDS_PER_NAME = 8


class _Thread(threading.local):
    def __init__(self) -> None:
        self.identity = object()  # Unlike a thread id, it is never reused.


this_thread = _Thread()


def _moment() -> tuple[int, bool]:
    """Return the number of the autograd node for a draw made now, and whether it is inside it.

    A draw is inside a node during the `forward` of an `autograd.Function`, which disables
    forward-mode differentiation. Any other draw gets the number of the next node.
    """
    is_within = not (_private.is_forward_ad_enabled() or torch.is_inference_mode_enabled())
    return _private.next_node_number() - is_within, is_within


class Period:
    """A range of node numbers in one thread, during which all draws are made the same way."""

    def __init__(self) -> None:
        self.thread, self.start, self.end = this_thread.identity, _moment()[0], math.inf

    def close(self) -> None:
        is_same_thread = self.thread is this_thread.identity
        self.end = _moment()[0] if is_same_thread else self.start


class Record(NamedTuple):
    value: Any  # what is needed to repeat the draw
    period: Period
    thread: object
    node: int
    is_within_node: bool

    @property
    def is_in_its_period(self) -> bool:
        """Whether the record's node number is comparable with its period's: both are per thread."""
        return self.thread is self.period.thread


_new_record = functools.partial(tuple.__new__, Record)  # It is twice as fast as Record(...).


class Backward(Period):
    """The draws repeated in one backward pass. It is also the period of that pass's new draws."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.repeats: dict[Hashable, Any] = {}
        self.doubts: set[Hashable] = set()

    @classmethod
    def current(cls) -> "Backward":
        with LOCK:
            if (found := _running.get(number := _private.backward_id())) is None:
                found = _running[number] = cls(number)
                # The engine calls it after a pass that succeeds, and frees it after one that fails.
                callback = functools.partial(found._finish)
                weakref.finalize(callback, found._finish)
                _private.after_backward(callback)
        return found

    def _finish(self) -> None:
        if _running.pop(self.number, None):
            self.repeats.clear()
            self.doubts.clear()
            if self.thread is this_thread.identity:
                self.close()

    def inherited(self, name: Hashable) -> Any:
        """Return how an enclosing backward pass repeated a draw, as with nested checkpoints."""
        for outer in reversed(_running.copy().values()):
            is_around = outer.number < self.number and outer.thread is self.thread
            if is_around and name in outer.repeats:
                return outer.repeats[name]
        return None


_running: dict[int, Backward] = {}


class History:
    """The records of recent names: two full generations, and a third that is being filled."""

    def __init__(self, summary: Callable[[Any], int]) -> None:
        """`summary` reduces a value to a small integer, kept after its record is dropped."""
        self._summary = summary
        self._generations: deque[dict[int, list[Record]]] = deque([{}])
        # For each summary: the last node that may need a dropped record, and the period of the last
        # record that was dropped.
        self._forgotten: dict[int, tuple[int, Period]] = {}

    def add(self, name: int, value: Any, period: Period) -> None:
        record = _new_record((value, period, this_thread.identity, *_moment()))
        with LOCK:
            if (records := (latest := self._generations[-1]).get(name)) is None:
                latest[name] = [record]
                if len(latest) >= GENERATION:
                    self._age()
            elif records[-1][:3] != record[:3]:
                records.append(record)
                if len(records) > RECORDS_PER_NAME:
                    self._forget([records.pop(0)], records[:1])

    def _age(self) -> None:
        self._generations.append({})
        if len(self._generations) > 3:
            oldest, following = self._generations.popleft(), self._generations[0]
            self._forget(*([r for rs in g.values() for r in rs] for g in (oldest, following)))

    def _forget(self, records: Sequence[Record], following: Sequence[Record]) -> None:
        """Note which nodes may need these records, which are being dropped.

        A checkpoint is recomputed at its last node, which may be long after its first draw. So
        every node up to the last of `following` may need them. For a thread with no record in
        `following`, GENERATION more nodes are assumed.
        """
        threads = {record.thread for record in following}
        ends = [record.node + GENERATION for record in records if record.thread not in threads]
        end = max(ends + [record.node for record in following])
        for summary, period in {self._summary(r.value): r.period for r in records}.items():
            self._forgotten[summary] = max(end, self._forgotten.get(summary, (end,))[0]), period

    def find(self, name: int, node: int) -> list[Record]:
        """Return a name's records, except those from backward passes that ended before `node`."""
        with LOCK:
            records = [r for generation in self._generations for r in generation.get(name, ())]
        return [r for r in records if not (type(r.period) is Backward and node >= r.period.end)]

    def forgotten(self, node: int) -> list[int]:
        """Return the summaries of the forgotten records that a node may need."""
        return [
            summary
            for summary, (end, period) in self._forgotten.copy().items()
            if node <= end or period.start <= node < period.end
        ]


def is_one_thread(records: Sequence[Record]) -> bool:
    return len({record.thread for record in records}) == 1


def candidates(records: list[Record], node: Any) -> list[Record]:
    """Narrow the records of one name down to those that an autograd node may be repeating."""
    if not is_one_thread(records):  # Their numbers cannot be compared.
        return records
    number = node._sequence_nr()
    if own := [record for record in records if record.is_within_node and record.node == number]:
        return own
    earlier = [record for record in records if record.node <= number][-1:]
    later = [record for record in records if record.node > number][:1]
    # A later draw belongs to this node only if the node's `forward` made other nodes before it.
    is_function = isinstance(node, torch.autograd.function.BackwardCFunction)
    if not later or (earlier and not (is_function and later[0].is_within_node)):
        return earlier
    is_sure = later[0].is_in_its_period and later[0].period.start <= number
    return later if is_sure else earlier + later
