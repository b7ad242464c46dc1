"""The tables by which a position jumps ahead."""

import threading
from concurrent.futures import ThreadPoolExecutor

from gpugauss._sequence import pcg


def test_threads_that_make_a_jump_table_at_once_get_the_same_one(monkeypatch):
    """Compiled code keeps its address, and would read freed memory if another replaced it."""
    both, make = threading.Barrier(2), pcg._new_table
    monkeypatch.setattr(pcg, "_new_table", lambda *given: (both.wait(10), make(*given))[1])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(pcg.jump_table, (3, 3), (1, 1))
    assert first is second is pcg.jump_table(3, 1)
