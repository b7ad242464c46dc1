"""What must not be half done when another thread forks the process."""

import contextlib
import functools
import importlib
import logging  # noqa: F401  (so that a fork takes its lock, which Numba needs, after we have waited)
import os
import sys
import threading
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from gpugauss._util import signals

# It guards every position and every count of children, each for a moment. A fork waits for it, so
# a child inherits whole positions and no held lock.
LOCK = threading.RLock()

_PATIENCE = 10  # seconds. An import may itself be waiting for a lock that the fork holds.
_importing: list[str] = []
_half_imported: set[str] = set()
_held: list[Any] = []  # the locks that a fork holds
_unusable: list[str] = []  # prefixes of the modules that a fork during Numba's work has spoilt
_NUMBA_PACKAGES = "numba.", "llvmlite.", "gpugauss.numba.", "gpugauss._backends.cpu.compiled."
_AWAITED = *_NUMBA_PACKAGES, "numpy.", "scipy."  # Numba imports parts of these two as it works.


class Process:
    name = os.urandom(8)
    forks = 0  # its own, and its ancestors' until it was made


@contextlib.contextmanager
def importing(name: str) -> Iterator[None]:
    """Guard a late import or compilation, which must not be left half done.

    A forked child would wait on it for ever. After Ctrl-C, Numba would fail or crash at each draw.
    """
    if f"{name}.".startswith(tuple(_unusable)):
        raise RuntimeError(
            "this process was forked while another thread was compiling with Numba, or importing "
            "Numba, NumPy or SciPy; let it finish before you fork, or use the start method 'spawn'"
        )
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


def _hold_numba(timeout: float) -> bool:
    """Take the locks that a thread holds as it compiles, in its order. Return whether all came.

    Numba's and llvmlite's own wrappers of them can only wait for ever.
    """
    target, compiler, llvm = (
        getattr(sys.modules.get(module), name, None)
        for module, name in [
            ("numba.core.registry", "CPUTarget"),  # Its cached properties have a lock each.
            ("numba.core.compiler_lock", "global_compiler_lock"),
            ("llvmlite.binding.ffi", "lib"),
        ]
    )
    wrappers: list[Any] = [*vars(target or object).values(), compiler, getattr(llvm, "_lock", None)]
    locks = [wrapper._lock for wrapper in wrappers if hasattr(wrapper, "_lock")]
    taken = [lock for lock in locks if lock.acquire(timeout=timeout)]
    _held.extend(taken)
    return taken == locks


def _release() -> None:
    for _ in range(len(_held)):
        _held.pop().release()


def _imported_by_other_threads() -> list[str]:
    """Return the modules that they are importing now, each with a final dot.

    Python has no public list of these.
    """
    by_name = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    locks, ours = [weak() for weak in list(by_name.values())], (None, threading.get_ident())
    return [f"{lock.name}." for lock in locks if lock and lock.owner not in ours]


def _is_awaited() -> bool:
    return not _unusable and any(name.startswith(_AWAITED) for name in _imported_by_other_threads())


def _check_numba() -> None:
    """Note whether a thread that a fork left behind was using Numba. Only this thread may exist."""
    if not _hold_numba(0) or _is_awaited():
        # If another library is half imported, any import may need it.
        only_numba = all(name.startswith(_NUMBA_PACKAGES) for name in _imported_by_other_threads())
        _unusable.extend(_NUMBA_PACKAGES if only_numba else [""])
    _release()


def _before() -> None:
    deadline = time.monotonic() + _PATIENCE
    while (set(_importing) - _half_imported or _is_awaited()) and time.monotonic() < deadline:
        time.sleep(0.01)
    LOCK.acquire()
    _held.append(LOCK)
    Process.forks += 1
    _hold_numba(0 if _unusable else _PATIENCE)


def _in_child() -> None:
    Process.name = os.urandom(8)
    _half_imported.update(_importing)
    _release()
    _check_numba()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
    # This may be a child that was forked before this import. `threading` misses some threads.
    if len(sys._current_frames()) == 1:
        _check_numba()
