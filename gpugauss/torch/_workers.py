"""Handing the override to processes that `multiprocessing` starts. A fork inherits it by itself."""

import multiprocessing
from collections.abc import Callable
from typing import Any

from gpugauss.torch._levels import IN_FORCE


class _Carrier:
    """A setting that a new process copies. It is pickled as that process starts."""

    def __init__(self, enable: Callable[[int], object]) -> None:
        self._enable = enable

    def __reduce__(self) -> tuple[Any, ...]:
        level = IN_FORCE.level()
        # With no override, the new process need not import PyTorch.
        return (_arrive, (self._enable, level)) if level else (int, ())


def _arrive(enable: Callable[[int], object], level: int) -> _Carrier:
    enable(level)
    return _Carrier(enable)


def hand_on(enable: Callable[[int], object]) -> None:
    """Have new processes call `enable` with the level that is in force when they are started."""
    # This is how multiprocessing itself passes its settings on. It has no public way.
    multiprocessing.current_process()._config["gpugauss"] = _Carrier(enable)  # type: ignore[attr-defined]
