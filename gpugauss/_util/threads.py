"""Running the blocks of a job on the available cores.

The standard library's thread pool is unsuitable: Ctrl-C can leave its locks held, it rejects work
once the main script has ended, and it keeps work queued when it cannot start a thread. Here the
calling thread uses only operations that an interrupt cannot split, and does any work that no helper
thread has taken.
"""

import _thread
import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable

_this_thread = threading.local()


def cores() -> int:
    """Return how many threads to use. Dask and torchrun set OMP_NUM_THREADS to share a machine."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(found or 1, int(limit)) if limit.isdecimal() and int(limit) else found or 1


def is_helper() -> bool:
    """Return whether this is one of the pool's helper threads."""
    return hasattr(_this_thread, "is_helper")


class _Task:
    def __init__(self, count: int, work: Callable[[int], None], helpers: int) -> None:
        self._count, self._numbers = count, itertools.count()
        self._work: Callable[[int], None] | None = work
        # Each helper holds its own lock while it works.
        self.worker_locks = [threading.Lock() for _ in range(helpers)]
        self.errors: list[BaseException] = []

    def run(self) -> None:
        while (work := self._work) and (number := next(self._numbers)) < self._count:
            work(number)

    def help(self, slot: int) -> None:
        with self.worker_locks[slot]:
            try:
                self.run()
            except BaseException as error:
                self._work = None
                self.errors.append(error)

    def close(self) -> None:
        """Wait until no helper is working.

        A helper that starts later finds no work to do or keep alive.
        """
        self._work = None
        for lock in self.worker_locks:
            with lock:
                pass


class _Helpers:
    def __init__(self) -> None:
        self.count = 0
        self.calls: queue.SimpleQueue[tuple[_Task, int]] = queue.SimpleQueue()

    def _serve(self) -> None:
        _this_thread.is_helper = True
        while True:
            _Task.help(*self.calls.get())

    def start_workers(self, wanted: int) -> int:
        """Start up to `wanted` helpers, and return how many are available.

        Starting a thread can fail, for example under RLIMIT_NPROC.
        """
        with contextlib.suppress(RuntimeError):
            while wanted and self.count < wanted + is_helper():
                _thread.start_new_thread(self._serve, ())  # Ctrl-C could split Thread.start.
                self.count += 1
        return min(wanted, self.count)


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.__init__)  # type: ignore[misc]


def for_each(
    count: int,
    work: Callable[[int], None],
    threads: int,
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """Call work(0), ..., work(count - 1) on up to `threads` threads, including this one.

    This thread first calls `meanwhile`, if given. An error or an interrupt stops all the threads,
    and is raised once none is still working.
    """
    task = _Task(
        count, work, _helpers.start_workers(max(min(threads, count + bool(meanwhile)) - 1, 0))
    )
    try:
        for slot in range(len(task.worker_locks)):
            _helpers.calls.put((task, slot))
        if meanwhile:
            meanwhile()
        task.run()
        task.close()
    except BaseException:
        while True:
            try:
                task.close()
                break
            except KeyboardInterrupt:  # A second Ctrl-C must not interrupt this brief wait.
                continue
        raise
    if task.errors:
        raise task.errors.pop(0)
