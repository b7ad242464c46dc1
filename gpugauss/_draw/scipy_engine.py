"""A Sobol sequence as a SciPy engine. It is imported on demand, since SciPy is slow to load."""

import copy
import inspect
from typing import Any, Self

import numpy as np
from scipy.stats import qmc

from gpugauss._util import dtypes, forks
from gpugauss._util.dtypes import HostArray
from gpugauss.typing import Device, Seed

# SciPy 1.14 has only `seed`, and SciPy 2.0 warns of it.
_GENERATOR_KEYWORD = "rng" if "rng" in inspect.signature(qmc.QMCEngine).parameters else "seed"


def _count(n: object) -> int:
    if (count := dtypes.integer(n, "n")) < 0:
        raise ValueError(f"n must not be negative, but is {count}")
    return count


class SobolEngine(qmc.QMCEngine):
    """The points of a `gpugauss.Sobol`, starting from its position when `to_scipy` was called."""

    def __init__(
        self,
        d: int,
        *,
        scramble: bool = True,
        optimization: None = None,
        device: Device = "cpu",
        rng: np.random.Generator | None = None,
        seed: np.random.Generator | None = None,
    ) -> None:
        """Make a new sequence, as `qmc_quad` and a distribution's `sample` method ask for.

        SciPy is changing the name of the generator that it passes from `seed` to `rng`.
        """
        words = np.random.default_rng(rng or seed).bit_generator.random_raw(8)
        sobol = forks.imported("gpugauss.sobol").Sobol  # That module imports this one.
        self._start(sobol(d, words[:4], scramble=scramble, device=device), words[4:])

    @classmethod
    def of(cls, sobol: Any, seed: Seed) -> Self:
        """Wrap a sequence without copying it. `seed` seeds any further scramblings."""
        engine = cls.__new__(cls)
        engine._start(sobol, seed)
        return engine

    def _start(self, sobol: Any, seed: Seed) -> None:
        generator: dict[str, Any] = {_GENERATOR_KEYWORD: np.random.default_rng(seed)}
        super().__init__(sobol.d, **generator)
        self._sobol, self._first = sobol, sobol.state["point"]

    @property
    def scramble(self) -> bool:
        """Whether the points are scrambled."""
        return self._sobol.state["scrambler"] is not None

    @property
    def _init_quad(self) -> dict[str, Any]:
        """The arguments with which `qmc_quad` calls the class, besides a generator."""
        return {"d": self.d, "device": self._sobol.device}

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
