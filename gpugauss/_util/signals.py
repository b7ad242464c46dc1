"""Deferring Ctrl-C during code that an interrupt would leave permanently broken."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Defer Python's signal handlers until the block ends. A second signal is handled at once."""
    is_main = threading.current_thread() is threading.main_thread()  # Only it runs handlers.
    found = {number: signal.getsignal(number) for number in signal.valid_signals() if is_main}
    handlers: dict[int, Any] = {number: run for number, run in found.items() if callable(run)}
    waiting: list[int] = []
    holder: int | None = os.getpid()

    def hold(number: int, frame: FrameType | None) -> None:
        if holder == os.getpid() and not waiting:
            waiting.append(number)
        else:
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        # From here on `hold` only forwards signals, in case one interrupts the loop that restores
        # the handlers.
        holder = None
        for number, handler in handlers.items():
            if signal.getsignal(number) is hold:
                signal.signal(number, handler)
        for number in waiting:
            handlers[number](number, None)
