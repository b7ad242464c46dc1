"""Drawing from many seeds at once."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.normal import NormalDraws
from gpugauss._draw.draw import Drawer
from gpugauss._draw.sampler import Sampler
from gpugauss._sequence import state
from gpugauss._sequence.cursor import BatchCursor, Position
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.seeds import packed_starts
from gpugauss._util import dynamo
from gpugauss._util.docstrings import documented
from gpugauss.brownian import MotionDraws
from gpugauss.typing import Array, Device, Seed


@documented
class BatchGenerator(Sampler, NormalDraws[Array, Array], MotionDraws):
    """Many generators, one for each seed, that draw together in one kernel launch.

    Every result has an extra first axis, with one row for each seed. Row `i` depends only on
    `seeds[i]`: it is what `default_rng(seeds[i])` would draw in the same sequence of calls.
    `len(batch)` is the number of seeds.

    Parameters
    ----------
    seeds : iterable of seeds
        One seed for each row, of any type that `Generator` accepts. There can be at most 2^24.
    {device}

    Raises
    ------
    {seed_errors}

    Notes
    -----
    `size` is the shape of one row, and `out` has the shape of the whole result. If either is given,
    parameters broadcast against the whole result, so each row can have its own. Otherwise the
    parameters give the shape of one row. A first axis of length `len(seeds)` is then ambiguous, and
    raises `ValueError`.

    Examples
    --------
    >>> batch = gpugauss.BatchGenerator([7, 42])
    >>> batch.standard_normal(3).round(4)
    array([[ 0.9655, -1.9318,  0.7897],
           [ 0.8968,  0.0384, -0.6316]])
    >>> gpugauss.default_rng(42).standard_normal(3).round(4)
    array([ 0.8968,  0.0384, -0.6316])
    """

    _drawer: Drawer

    @dynamo.untraced
    def __init__(self, seeds: Iterable[Seed], *, device: Device = "auto") -> None:
        packed = packed_starts(seeds)
        device = devices.named(device)
        self._start(Position(SUMS), packed, device, devices.backend(device))

    def _start(self, position: Position, seeds: bytes, request: str, backend: Backend) -> None:
        self._cursor = BatchCursor(position, np.frombuffer(seeds, np.uint64).reshape(-1, 4))
        self._drawer = Drawer(request, backend, self._cursor)

    def __len__(self) -> int:
        return self._cursor.rows[0]

    def __repr__(self) -> str:
        return f"BatchGenerator({len(self)} seeds, device={self.device!r})"

    @property
    @dynamo.untraced
    def state(self) -> dict[str, Any]:
        """The state of all rows, as a dict that can be saved as JSON. Assign it to restore it.

        `state["rows"][i]` can be assigned to `Generator.state`, to continue row `i` alone.

        Raises
        ------
        {state_errors}

        Examples
        --------
        >>> batch = gpugauss.BatchGenerator([1, 2])
        >>> rng = gpugauss.default_rng()
        >>> rng.state = batch.state["rows"][1]
        >>> rng.normal() == float(batch.normal()[1])
        True
        """
        moved, spare = self._cursor.tell()
        seeds = (PcgState.unpack(seed.tobytes()) for seed in self._cursor.seeds.host)
        rows = [state.dump(Position(seed.jumped(moved.state), spare), None) for seed in seeds]
        return {"version": state.VERSION, "rows": rows}

    @state.setter
    @dynamo.untraced
    def state(self, saved: dict[str, Any]) -> None:
        positions = state.load_rows(saved)
        seeds = b"".join(position.pcg.packed for position in positions)
        spare = positions[0].spare if positions else None
        self._start(Position(SUMS, spare), seeds, self._drawer.request, self._drawer.backend)

    def _saved(self) -> dict[str, Any]:
        position, seeds = self._cursor.tell(), self._cursor.seeds.host.tobytes()
        return {"state": state.dump(position, None), "seeds": seeds}

    def _restore(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        self._start(state.load(saved["state"])[0], saved["seeds"], request, backend)
