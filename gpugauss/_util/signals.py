"""Holding back Ctrl-C from code that it would leave broken for the rest of the process."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Run Python's handler of a signal after the block. A second signal does not wait."""
    is_main = threading.current_thread() is threading.main_thread()  # No other runs a handler.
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
        holder = None  # From here `hold` only passes on, should a signal stop the restoring.
        for number, handler in handlers.items():
            if signal.getsignal(number) is hold:
                signal.signal(number, handler)
        for number in waiting:
            handlers[number](number, None)
