"""What must not be half done when another thread forks the process."""

import contextlib
import functools
import importlib
import os
import threading
import time
from collections.abc import Iterator
from types import ModuleType

from gpugauss._util import signals

# It guards every position and every count of children, each for a moment. A fork waits for it, so
# a child inherits whole positions and no held lock.
LOCK = threading.RLock()

_PATIENCE = 10  # seconds. An import may itself be waiting for a lock that the fork holds.
_importing: list[str] = []
_half_imported: set[str] = set()


class Process:
    name = os.urandom(8)
    forks = 0  # its own, and its ancestors' until it was made


@contextlib.contextmanager
def importing(name: str) -> Iterator[None]:
    """Guard a late import or compilation, which must not be left half done.

    A forked child would wait on it for ever. After Ctrl-C, Numba would fail or crash at each draw.
    """
    if name in _half_imported:
        raise RuntimeError(f"this process was forked while another thread was importing {name}")
    with signals.postponed():
        _importing.append(name)
        try:
            yield
        finally:
            _importing.remove(name)


@functools.cache
def imported(name: str) -> ModuleType:
    with importing(name):
        return importlib.import_module(name)


def _before() -> None:
    deadline = time.monotonic() + _PATIENCE
    while set(_importing) - _half_imported and time.monotonic() < deadline:
        time.sleep(0.01)
    LOCK.acquire()
    Process.forks += 1


def _in_child() -> None:
    Process.name = os.urandom(8)
    _half_imported.update(_importing)
    LOCK.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=LOCK.release, after_in_child=_in_child)
