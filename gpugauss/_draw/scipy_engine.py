"""A Sobol sequence as a SciPy engine. It is imported on demand, since SciPy is slow to load."""

import copy
from typing import Any, Self

import numpy as np
from scipy.stats import qmc

from gpugauss._util import dtypes
from gpugauss._util.dtypes import HostArray
from gpugauss.typing import Seed


def _count(n: object) -> int:
    if (count := dtypes.integer(n, "n")) < 0:
        raise ValueError(f"n must not be negative, but is {count}")
    return count


class SobolEngine(qmc.QMCEngine):
    """The points of a `gpugauss.Sobol`, starting from its position when `to_scipy` was called."""

    def __init__(
        self,
        like: Any,
        *,
        rng: np.random.Generator | None = None,
        seed: np.random.Generator | None = None,
    ) -> None:
        """Create a new scrambling. `qmc_quad` calls this for each estimate after its first.

        SciPy is changing the name of the generator that it passes from `seed` to `rng`.
        """
        words = np.random.default_rng(rng or seed).bit_generator.random_raw(8)
        self._start(type(like)(like.d, words[:4], device=like.device), words[4:])

    @classmethod
    def of(cls, sobol: Any, seed: Seed) -> Self:
        """Wrap a sequence without copying it. `seed` seeds any further scramblings."""
        engine = cls.__new__(cls)
        engine._start(sobol, seed)
        return engine

    def _start(self, sobol: Any, seed: Seed) -> None:
        # SciPy 1.14 accepts a generator only as `seed`. Later versions still accept that name.
        super().__init__(sobol.d, seed=np.random.default_rng(seed))
        self._sobol, self._first = sobol, sobol.state["point"]
        self._init_quad = {"like": sobol}  # qmc_quad calls the class with these and a generator.

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # A shallow copy would share the position, but not the count.

    def _random(self, n: Any = 1, *, workers: Any = 1) -> HostArray:
        points: HostArray = self._sobol.random(out=np.empty((_count(n), self.d)))
        return points

    def reset(self) -> Self:
        """Go back to the engine's first point."""
        super().reset()
        self._sobol.advance(self._first - self._sobol.state["point"])
        return self

    def fast_forward(self, n: Any) -> Self:
        """Skip `n` points, without computing them."""
        self._sobol.advance(count := _count(n))
        self.num_generated += count
        return self
