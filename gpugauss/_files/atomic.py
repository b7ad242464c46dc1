"""Writing a file so that it appears whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextlib.contextmanager
def _removed_on_signal(path: Path) -> Iterator[None]:
    """Remove a file if a signal terminates the process, in which case `finally` would not run."""

    def remove_and_end(number: int, _: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    taken = []
    if threading.current_thread() is threading.main_thread():  # No other thread may set handlers.
        taken = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, remove_and_end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _check_target(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise OSError(errno.EINVAL, "it is not a regular file", str(path))
    if not overwrite:
        raise FileExistsError(errno.EEXIST, "it exists; overwrite=True replaces it", str(path))
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))


def _inherit(old: Path, new: Path) -> None:
    """Give the new file the old one's owner, group, mode and access lists."""
    was, now = old.stat(), new.stat()
    if (was.st_uid, was.st_gid) != (now.st_uid, now.st_gid):
        try:
            os.chown(new, was.st_uid, was.st_gid)
        except PermissionError:
            reason = "a new file could not keep its owner and group; remove it first"
            raise PermissionError(errno.EPERM, reason, str(old)) from None
    shutil.copystat(old, new)
    os.utime(new)


@contextlib.contextmanager
def replacing(path: Path, overwrite: bool, expected_bytes: int = 0) -> Iterator[BinaryIO]:
    """Yield a hidden file next to `path`, which replaces `path` if the block succeeds."""
    path = Path(os.path.realpath(path))  # A symbolic link stays, and its target is replaced.
    _check_target(path, overwrite)
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(path.parent))
    if expected_bytes > (free := shutil.disk_usage(path.parent).free):
        shortage = f"it needs {expected_bytes:,} bytes, and the disk has {free:,} free"
        raise OSError(errno.ENOSPC, shortage, str(path))
    partial = path.with_name(f".gpugauss-{secrets.token_hex(8)}.part")
    with _removed_on_signal(partial):
        try:
            with partial.open("xb") as file:
                if replaces := path.exists():
                    _inherit(path, partial)
                yield file
                if replaces:  # A crash must not leave an empty file where the old one was.
                    file.flush()
                    os.fsync(file.fileno())
            _check_target(path, overwrite)  # It may have appeared meanwhile.
            partial.replace(path)
        except OSError as error:
            if error.errno and error.filename in (None, str(partial)):
                error.filename = str(path)
            raise
        finally:
            partial.unlink(missing_ok=True)
