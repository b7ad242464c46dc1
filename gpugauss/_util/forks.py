"""Making `fork` safe while other threads draw, import or compile."""

# If another thread imported this while a fork waits, the fork would run only half of its handlers.
import concurrent.futures.thread  # noqa: F401
import contextlib
import functools
import importlib
import logging  # noqa: F401  (so that fork takes logging's lock, which Numba needs, after our wait)
import os
import sys
import threading
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from gpugauss._util import signals

# This lock is held briefly to update a generator's position or its count of spawned children. A
# fork waits for it, so a child never inherits a half-updated position or a held lock.
LOCK = threading.RLock()

# The wait is limited because an import may itself be waiting for a lock that the fork holds.
_WAIT_SECONDS = 10
_importing: list[str] = []
_half_imported: set[str] = set()
_held: list[Any] = []  # the locks that a fork holds
_unusable: list[str] = []  # prefixes of modules left broken by a fork while Numba was busy
_NUMBA_PACKAGES = "numba.", "llvmlite.", "gpugauss.numba.", "gpugauss._backends.cpu.compiled."
_AWAITED_PACKAGES = (
    *_NUMBA_PACKAGES,
    "numpy.",
    "scipy.",
)  # Numba imports parts of these two as it works.


class Process:
    name = os.urandom(8)
    forks = 0  # the forks made by this process, and by its ancestors before it started


@contextlib.contextmanager
def importing(name: str) -> Iterator[None]:
    """Protect a lazy import or a compilation from being left half done.

    Otherwise a forked child would wait for it forever, and after Ctrl-C Numba would fail or crash
    on every draw.
    """
    if f"{name}.".startswith(tuple(_unusable)):
        raise RuntimeError(
            "this process was forked while another thread was compiling with Numba, or importing "
            "Numba, NumPy or SciPy; let it finish before you fork, or use the start method 'spawn'"
        )
    if name in _half_imported:
        raise RuntimeError(
            f"this process was forked while another thread was importing {name}; let it finish"
            " before you fork, or use the start method 'spawn'"
        )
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


def _acquire_numba_locks(timeout: float) -> bool:
    """Acquire the locks that Numba holds while compiling, in the same order as it does.

    Return whether all were acquired. This uses the underlying locks, because Numba's and llvmlite's
    wrappers have no timeout.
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
    """Return the modules that other threads are importing now, each with a trailing dot.

    Python has no public list of these.
    """
    by_name = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    locks, ours = [weak() for weak in list(by_name.values())], (None, threading.get_ident())
    return [f"{lock.name}." for lock in locks if lock and lock.owner not in ours]


def _is_import_pending() -> bool:
    return not _unusable and any(
        name.startswith(_AWAITED_PACKAGES) for name in _imported_by_other_threads()
    )


def _check_numba() -> None:
    """Record whether a thread lost in the fork was using Numba. No other thread may be running."""
    if not _acquire_numba_locks(0) or _is_import_pending():
        # If another library is half imported, any import may need it.
        only_numba = all(name.startswith(_NUMBA_PACKAGES) for name in _imported_by_other_threads())
        _unusable.extend(_NUMBA_PACKAGES if only_numba else [""])
    _release()


def _before() -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while (
        set(_importing) - _half_imported or _is_import_pending()
    ) and time.monotonic() < deadline:
        time.sleep(0.01)
    LOCK.acquire()
    _held.append(LOCK)
    Process.forks += 1
    _acquire_numba_locks(0 if _unusable else _WAIT_SECONDS)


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
