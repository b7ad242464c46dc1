"""A generator's position, and reserving samples from it. Only this step of a draw takes a lock."""

import abc
import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpugauss._sequence.claims import Claim
from gpugauss._sequence.methods import RAW, Method
from gpugauss._sequence.net import POINTS, Net
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Rows, Span
from gpugauss._util.blocks import c_steps
from gpugauss._util.dtypes import AnyArray, HostArray, Shape
from gpugauss._util.forks import LOCK, Process
from gpugauss._util.mirrored import MirroredArray

# A cursor holds a PCG state and counts the samples drawn since, so that a small draw only adds to
# an integer. Past this count the state is advanced and the count starts again, because a longer
# jump from the state would cost each GPU thread one more table look-up.
_MAX_COUNTED = 1 << 19
_new = tuple.__new__  # makes a named tuple in half the time of its own constructor
_NULL_CONTEXT = contextlib.nullcontext()

Place = tuple[PcgState, Method, int]  # a state, then the method and number of samples drawn since


class Position(NamedTuple):
    """A position in a stream.

    If there is a spare, `pcg` is the state before the half-used group, so that the spare can be
    recomputed.
    """

    pcg: PcgState
    spare: Method | None = None

    @property
    def fresh(self) -> PcgState:
        """The state at the next word that no draw has touched."""
        return self.pcg.advanced(self.spare.words) if self.spare else self.pcg


class Root(NamedTuple):
    """The start of stream 0 among per-thread streams."""

    read: Callable[[], PcgState]
    memory: AnyArray = None  # the kernels' Streams, if the state is so far only on the device


def position_after(pcg: PcgState, method: Method, drawn: int) -> Position:
    groups, odd = divmod(drawn, method.samples)
    return Position(pcg.advanced(groups * method.words), method if odd else None)


def _root(pcg: PcgState, skipped: int) -> PcgState:
    w0, w1, w2, w3 = pcg.words(skipped, 4).tolist()
    return PcgState(w0 << 64 | w1, w2 << 64 | w3 | 1)


def _place(position: Position) -> Place:
    return (position.pcg, position.spare, 1) if position.spare else (position.pcg, RAW, 0)


class BaseCursor(abc.ABC):
    """Whatever a draw reserves its samples from."""

    # Why its draws cannot be captured in a CUDA graph, or "" if they can.
    capture_refusal = "a replay would repeat its numbers; make the generator with capturable=True"
    rows: Shape = ()  # A batch prepends this axis to every size.

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """Return a context that must enclose `reserve_array`, the fill and any `release`."""
        return _NULL_CONTEXT

    @abc.abstractmethod
    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        """Reserve `each` samples for every element of a shape, which are about to fill `out`."""

    @abc.abstractmethod
    def release(self, span: Span) -> None:
        """Undo a reservation, unless another thread has moved the position since."""


class Cursor(BaseCursor):
    """A position in a stream, kept on the host."""

    place: Place
    _undo: tuple[object, Place] | None  # the latest reservation, and the place before it

    def __init__(self, position: Position) -> None:
        self.seek(position)

    def tell(self) -> Position:
        return position_after(*self.place)

    def seek(self, position: Position) -> None:
        with LOCK:
            self.place, self._undo, self.claim = _place(position), None, Claim()

    def advance(self, words: int) -> None:
        with LOCK:
            self.place, self._undo = (self.tell().fresh.advanced(words), RAW, 0), None

    def reserve(self, method: Method, count: int) -> Span:
        return _new(Span, (*self.take(method, count), None))

    def take(self, method: Method, count: int) -> tuple[PcgState, int]:
        """Reserve samples, and return the `origin` and `first` of their span."""
        with LOCK:
            pcg, kind, drawn = before = self.place
            if drawn and (kind is not method or drawn > _MAX_COUNTED):
                position = position_after(pcg, kind, drawn)
                pcg, drawn = (position.pcg, 1) if position.spare is method else (position.fresh, 0)
            start = pcg, drawn
            if count:
                if self.claim.checked != Process.forks:
                    self.claim.take()
                self.place, self._undo = (pcg, method, drawn + count), (start, before)
        return start

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        return self.reserve(method, math.prod(shape) * each)

    def release(self, span: tuple[object, ...]) -> None:
        """Undo a reservation, given either its span or the result of `take`."""
        with LOCK:
            if self._undo and self._undo[0] == span[:2]:
                self.place, self._undo = self._undo[1], None

    def take_root(self) -> Root:
        """Take four words as the seed of per-thread streams."""
        root = _root(*self.take(RAW, 4))
        return Root(lambda: root)

    def take_roots(self) -> bytes:
        """Take four words from each of the cursor's streams, and return the packed root states."""
        return self.take_root().read().packed


class BatchCursor(Cursor):
    """The position of a batch.

    All rows advance equally, so one state of `pcg.SUMS` serves them all.
    """

    capture_refusal = "a replay would repeat its numbers, and a batch cannot be capturable"

    def __init__(self, position: Position, seeds: HostArray) -> None:
        super().__init__(position)
        self.seeds, self.rows = MirroredArray(seeds), (len(seeds),)

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        moved, first = self.take(method, math.prod(shape[1:]) * each)
        return Span(Rows(moved, self.seeds), first, (0, *c_steps(shape[1:], each)))

    def release(self, span: tuple[Any, ...]) -> None:
        super().release((span[0].moved, span[1]))

    def take_roots(self) -> bytes:
        moved, first = self.take(RAW, 4)
        seeds = (PcgState.unpack(seed.tobytes()) for seed in self.seeds.host)
        return b"".join(_root(seed.jumped(moved.state), first).packed for seed in seeds)


class NetCursor(BaseCursor):
    """A position in a Sobol sequence. Each row of a draw is one point."""

    capture_refusal = "a replay would repeat its points, and a Sobol sequence cannot be capturable"

    def __init__(self, net: Net) -> None:
        self.net, self.point, self.claim = net, 0, Claim()
        self._latest: Span | None = None

    def require_room(self, points: int) -> None:
        if not 0 <= self.point + points <= POINTS:
            raise ValueError(
                f"the sequence has the points 0 to 2^46 - 1, and moving by {points:,} from point"
                f" {self.point:,} would pass its {'start' if points < 0 else 'end'}"
            )

    def advance(self, points: int) -> None:
        with LOCK:
            self.require_room(points)
            self.point, self._latest = self.point + points, None

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        points = math.prod(shape) * each // self.net.dimensions
        with LOCK:
            span = Span(self.net, self.point * self.net.dimensions)
            self.require_room(points)
            self.claim.take()
            self.point, self._latest = self.point + points, span
        return span

    def release(self, span: Span) -> None:
        with LOCK:
            if self._latest is span:
                self.point, self._latest = span.first // self.net.dimensions, None


class PartCursor(BaseCursor):
    """A cursor fixed at one part of a draw that is already reserved."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        return self._span

    def release(self, span: Span) -> None:
        """The whole draw stays reserved."""
