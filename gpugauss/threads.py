"""Running the blocks of a job on the available cores."""

import functools
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_this_thread = threading.local()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def executor(threads: int | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "gpugauss", setattr, (_this_thread, "is_helper", True))


def is_helper() -> bool:
    """Return whether this thread is one of our own."""
    return hasattr(_this_thread, "is_helper")


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return executor(os.cpu_count())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # The pool's threads stay behind.


def for_each(count: int, work: Callable[[int], None], threads: int) -> None:
    """Call work(0), ..., work(count - 1) on up to `threads` threads, this one among them.

    An error or an interrupt stops all of them, and is raised once none is still working.
    """
    numbers = itertools.count()
    failed = False

    def run() -> None:
        nonlocal failed
        try:
            while not failed and (number := next(numbers)) < count:
                work(number)
        except BaseException:
            failed = True
            raise

    helpers = []
    try:
        for _ in range(min(threads, count) - 1):
            try:
                helpers.append(_pool().submit(run))
            except RuntimeError:  # The interpreter is exiting, and this thread must do it all.
                break
        run()
    finally:
        # A helper that is still queued behind another caller's work is no longer needed.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
