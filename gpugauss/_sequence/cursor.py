"""A generator's position, and the reservation of samples from it: the only step under a lock."""

import math
from typing import Any, NamedTuple

from gpugauss._backends.job import Job, Span
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.recipes import Recipe
from gpugauss._sequence.claims import Claim
from gpugauss._sequence.methods import RAW, Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import AnyArray, Shape
from gpugauss._util.forks import LOCK, Process

# Draws of one kind count on from the same state, which spares small calls all 128-bit arithmetic.
# Below this count the offset costs a kernel no extra digit of its jump.
_MOST_PENDING = 1 << 19
_new = tuple.__new__  # makes a named tuple in half the time of its own constructor


class Position(NamedTuple):
    """With a spare, `pcg` stands before the half-used group, which gives the spare again."""

    pcg: PcgState
    spare: Method | None = None

    @property
    def fresh(self) -> PcgState:
        """The state at the next word that no draw has touched."""
        return self.pcg.advanced(self.spare.words) if self.spare else self.pcg


def position_after(pcg: PcgState, method: Method, drawn: int) -> Position:
    start = Span(pcg, drawn).rebased(method)
    return Position(start.pcg, method if start.first else None)


def _place(position: Position) -> tuple[PcgState, Method, int]:
    return (position.pcg, position.spare, 1) if position.spare else (position.pcg, RAW, 0)


class Cursor:
    """A position kept on the host."""

    capture_refusal: str | None = (
        "a replay would repeat its numbers; make the generator with capturable=True"
    )

    def __init__(self, position: Position) -> None:
        self.claim = Claim()
        self._place = _place(position)  # a state, a kind, and the samples drawn from there
        self._last: tuple[Span, tuple[PcgState, Method, int]] | None = None

    def tell(self) -> Position:
        return position_after(*self._place)

    def seek(self, position: Position) -> None:
        with LOCK:
            self._place, self._last = _place(position), None
            self.claim = Claim()

    def advance(self, words: int) -> None:
        with LOCK:
            self._place, self._last = _place(Position(self.tell().fresh.advanced(words))), None

    def reserve(self, method: Method, count: int) -> Span:
        with LOCK:
            pcg, kind, drawn = before = self._place
            if kind is not method or drawn > _MOST_PENDING:
                position = position_after(pcg, kind, drawn)
                pcg, drawn = (position.pcg, 1) if position.spare is method else (position.fresh, 0)
            span = _new(Span, (pcg, drawn, None, None, 0))
            if count:
                if self.claim.checked != Process.forks:
                    self.claim.take()
                self._place, self._last = (pcg, method, drawn + count), (span, before)
        return span

    def _reserve_draw(self, recipe: Recipe, shape: Shape) -> Span:
        return self.reserve(recipe.method, math.prod(shape) * recipe.samples_per_element)

    def fill(
        self,
        backend: Backend,
        recipe: Recipe,
        parameters: tuple[Any, ...],
        shape: Shape,
        out: AnyArray,
    ) -> None:
        """Fill `out` with the next samples. They are given back only if none can be in it."""
        committed: set[bool] = set()
        span = self._reserve_draw(recipe, shape)
        try:
            backend.fill(Job(recipe, span, parameters, shape, lambda: committed.add(True)), out)
        except BaseException:
            if not committed:
                self.release(span)
            raise

    def release(self, span: Span) -> None:
        """Undo a reservation, unless another thread has moved the position since."""
        with LOCK:
            if self._last and self._last[0][:2] == span[:2]:
                self._place, self._last = self._last[1], None
