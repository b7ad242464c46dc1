"""Running the blocks of a job on the available cores."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gpugauss")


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
