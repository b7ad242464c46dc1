"""Timing a call that may queue work on a GPU."""

import statistics
import time
from collections.abc import Callable

Call = Callable[[], object]


def _mean_seconds(call: Call, wait: Call, repeats: int) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def burst(call: Call, wait: Call, rest: float) -> float:
    """Return the median seconds per call over five runs of about 3 ms.

    The runs follow a warm-up call and a pause of `rest` seconds.
    """
    call()
    once = _mean_seconds(call, wait, 1)
    if once > 1:  # Long enough to be steady.
        return once
    repeats = min(int(0.003 / once) + 1, 1000)
    time.sleep(rest)
    return statistics.median(_mean_seconds(call, wait, repeats) for _ in range(5))


def sustained(call: Call, wait: Call, seconds_each: float) -> float:
    """Return the seconds per call after 0.6 s of load, when a GPU has reached its power limit."""
    repeats = int(0.6 / seconds_each) + 1
    _mean_seconds(call, wait, repeats)
    return _mean_seconds(call, wait, repeats)
