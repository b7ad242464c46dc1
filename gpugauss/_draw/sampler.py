"""The base class of Generator, BatchGenerator and Sobol: their device, and pickling."""

import abc
from typing import Any

from gpugauss._backends import devices
from gpugauss._backends.protocol import Backend
from gpugauss._draw.draw import Drawer
from gpugauss._sequence import claims


class Sampler:
    _drawer: Drawer[Any]

    @property
    def device(self) -> str:
        """The device that computes the samples: "cpu" or "cuda:N".

        Examples
        --------
        >>> gpugauss.default_rng(device="cpu").device
        'cpu'
        """
        return self._drawer.backend.name

    @abc.abstractmethod
    def _saved(self) -> dict[str, Any]:
        """Return what a pickle holds besides the device."""

    @abc.abstractmethod
    def _restore(self, saved: dict[str, Any], request: str, backend: Backend) -> None:
        """Initialize from a dict that `_saved` returned, on the given device."""

    def __getstate__(self) -> dict[str, Any]:
        inherited = claims.handed_on(self._drawer.cursor.claim)
        return self._saved() | {"device": self._drawer.request} | inherited

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._restore(saved, saved["device"], devices.backend_or_cpu(saved["device"]))
        if "claim" in saved:
            self._drawer.cursor.claim = saved["claim"]
