"""Running the blocks of a job on the available cores.

The standard library's pool will not do. Ctrl-C can leave its locks held, it refuses work once the
main script has ended, and it keeps what it could find no thread for. Here the caller takes only
steps that an interrupt cannot split, and does whatever work no helper has taken.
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
    """Return how many threads to use. Dask and torchrun share a machine out by OMP_NUM_THREADS."""
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(found or 1, int(limit)) if limit.isdecimal() and int(limit) else found or 1


def is_helper() -> bool:
    """Return whether this thread is one of our own."""
    return hasattr(_this_thread, "is_helper")


class _Task:
    def __init__(self, count: int, work: Callable[[int], None], helpers: int) -> None:
        self._count, self._numbers = count, itertools.count()
        self._work: Callable[[int], None] | None = work
        self.seats = [threading.Lock() for _ in range(helpers)]  # A helper holds one as it works.
        self.errors: list[BaseException] = []

    def run(self) -> None:
        while (work := self._work) and (number := next(self._numbers)) < self._count:
            work(number)

    def help(self, seat: int) -> None:
        with self.seats[seat]:
            try:
                self.run()
            except BaseException as error:
                self._work = None
                self.errors.append(error)

    def close(self) -> None:
        """Return when no helper is working. One that comes later finds nothing to do or to hold."""
        self._work = None
        for seat in self.seats:
            with seat:
                pass


class _Helpers:
    def __init__(self) -> None:
        self.count = 0
        self.calls: queue.SimpleQueue[tuple[_Task, int]] = queue.SimpleQueue()

    def _serve(self) -> None:
        _this_thread.is_helper = True
        while True:
            _Task.help(*self.calls.get())

    def enlist(self, wanted: int) -> int:
        """Return how many there are, up to `wanted`. No thread may start, as under RLIMIT_NPROC."""
        with contextlib.suppress(RuntimeError):
            while wanted and self.count < wanted + is_helper():
                _thread.start_new_thread(self._serve, ())  # Thread.start waits, in several steps.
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
    """Call work(0), ..., work(count - 1) on up to `threads` threads, this one among them.

    This one first calls any `meanwhile`. An error or an interrupt stops all of them, and is raised
    once none is still working.
    """
    task = _Task(count, work, _helpers.enlist(max(min(threads, count + bool(meanwhile)) - 1, 0)))
    try:
        for seat in range(len(task.seats)):
            _helpers.calls.put((task, seat))
        if meanwhile:
            meanwhile()
        task.run()
        task.close()
    except BaseException:
        while True:
            try:
                task.close()
                break
            except KeyboardInterrupt:  # Another Ctrl-C must not cut this short wait.
                continue
        raise
    if task.errors:
        raise task.errors.pop(0)
