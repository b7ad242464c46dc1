"""Deciding which process may draw from a generator that several processes have inherited.

A generator has an identity and a turn counter. A process that has passed the generator on, or
inherited it, must win the next turn before it draws, and only one process can. A process asks for a
turn by appending to a log that they all share. Until the next fork, a draw only has to compare two
integers.
"""

import contextlib
import hashlib
import itertools
import os
import struct
import sys
import tempfile
from typing import Any

from gpugauss._util import forks
from gpugauss._util.forks import Process

_RECORD = struct.Struct("12s8s")  # a turn, and the process that asked for it
_REPEAT = (
    "another process has already drawn from this generator, which both inherited, so this one would"
    " repeat its samples; give each process its own child from spawn(), or use copy.copy() where"
    " the same samples are intended"
)


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).digest()


def _file_of(descriptor: int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        found = os.fstat(descriptor)
        return found.st_dev, found.st_ino
    return None


class _Log:
    """An anonymous file in which the first record of each turn wins. Appending needs no lock."""

    def __init__(self, inherited: Any = None, file: tuple[int, int] | None = None) -> None:
        self._descriptor = -1 if inherited is None else inherited.detach()
        self._file = file
        self._read = 0
        self._lost: set[bytes] = set()

    def _is_open(self) -> bool:
        """Compare inodes, since a daemon may close every descriptor and then reuse the number."""
        return self._file is not None and self._file == _file_of(self._descriptor)

    def open(self) -> None:
        fcntl = forks.imported("fcntl")  # Windows lacks it.
        if self._is_open():
            return
        if hasattr(os, "memfd_create"):
            self._descriptor = os.memfd_create("gpugauss")
        else:
            self._descriptor, path = tempfile.mkstemp()
            os.unlink(path)  # noqa: PTH108
        fcntl.fcntl(self._descriptor, fcntl.F_SETFL, os.O_APPEND)
        self._file, self._read = _file_of(self._descriptor), 0

    def __reduce__(self) -> tuple[Any, ...]:
        self.open()
        return _Log, (sys.modules["multiprocessing.reduction"].DupFd(self._descriptor), self._file)

    def win(self, turn: bytes) -> bool:
        if turn in self._lost:
            return False
        if not self._is_open():
            return True
        os.write(self._descriptor, _RECORD.pack(turn, Process.name))
        size, is_first = os.fstat(self._descriptor).st_size - self._read, False
        news = os.pread(self._descriptor, size - size % _RECORD.size, self._read)
        for asked, process in _RECORD.iter_unpack(news):
            if process != Process.name:
                self._lost.add(asked)
            elif asked == turn:
                is_first = turn not in self._lost
        self._read += len(news)
        return is_first


_log = _Log()  # shared with the processes that this one was forked from, or forks
_serials = itertools.count()


class Claim:
    """A process's right to a generator's next samples.

    Copying a generator or assigning its state makes a new claim.
    """

    __slots__ = ("_born", "_identity", "_log", "_turn", "checked")

    def __init__(self) -> None:
        self._identity: object = Process.name, next(_serials)
        self._log, self._turn = _log, 0
        self._born = self.checked = Process.forks  # or -1, if it is shared without a fork

    def take(self) -> None:
        """Call this before a draw. It does nothing if `checked` equals `Process.forks`."""
        with forks.LOCK:
            if self.checked != Process.forks:
                if not self._log.win(_digest(self._identity, "turn", self._turn)):
                    raise RuntimeError(_REPEAT)
                self._turn += 1
                self.checked = Process.forks

    def of_child(self, number: int) -> "Claim":
        """Return the claim for a spawned child.

        Other processes that have this generator can spawn the same child, and only one may use it.
        """
        child = Claim()
        if self._born != Process.forks:
            child.__setstate__((_digest(self._identity, "child", number), self._log, 0))
        return child

    def __getstate__(self) -> tuple[object, _Log, int]:
        with forks.LOCK:
            self._born = self.checked = -1
            return self._identity, self._log, self._turn

    def __setstate__(self, saved: tuple[object, _Log, int]) -> None:
        self._identity, self._log, self._turn = saved
        self._born = self.checked = -1


def handed_on(claim: Claim) -> dict[str, Claim]:
    """Return extra pickle state if the pickle is for a process started by spawn or forkserver."""
    context = sys.modules.get("multiprocessing.context")
    if os.name != "posix" or context is None or context.get_spawning_popen() is None:
        return {}
    with forks.LOCK:
        inherited_claim = Claim()
        inherited_claim.__setstate__(claim.__getstate__())
    return {"claim": inherited_claim}


def _before_fork() -> None:
    with forks.LOCK:
        _log.open()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
