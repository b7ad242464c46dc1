"""A progress bar on standard error, for long runs on a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 0.5


@contextlib.contextmanager
def bar(description: str, total: int | None, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a given amount."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = display.add_task(description, total=total)
    start = time.monotonic()

    def advance(amount: int) -> None:
        display.advance(task, amount)
        if not display.live.is_started and time.monotonic() - start > _QUIET_SECONDS:
            display.start()
            display.console.show_cursor()  # A fatal signal would leave it hidden.

    try:
        yield advance
    finally:
        if display.live.is_started:
            display.stop()
