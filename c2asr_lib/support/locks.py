"""One process at a time in a run's folder. The system drops the lock when its holder dies."""

import errno
import json
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

import psutil

from ..errors import Busy, KitError, notice

LOCK_FILE = ".lock"

_ATTEMPTS, _WAIT = 10, 0.02  # `is_busy` holds the lock for an instant, which must not turn a run away
_open_files: WeakSet[BinaryIO] = WeakSet()

# filelock would leave its file in the user's folder, and its releases differ where a file system has no locks.
if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_NB | (fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH))

    def _close_inherited() -> None:
        """Or a forked worker that outlives a killed run would keep its lock."""
        for file in list(_open_files):
            file.close()

    os.register_at_fork(after_in_child=_close_inherited)


def is_busy(folder: str | Path) -> bool:
    """Whether a live process is running in the folder. Nothing is written."""
    try:
        with (Path(folder).expanduser() / LOCK_FILE).open("rb", buffering=0) as file:
            taken = _try_lock(file)
            return _names_a_live_process(file) if taken is None else not taken
    except OSError:
        return False


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Have the folder to oneself, or raise Busy."""
    path = folder / LOCK_FILE
    was_there, refused = path.exists(), False
    file = _acquire(path)
    _open_files.add(file)
    try:
        yield
    except KitError:
        refused = True
        raise
    finally:
        if os.fstat(file.fileno()).st_size:
            file.truncate(0)
        if sys.platform == "win32":  # which cannot delete an open file, and so cannot delete the next holder's
            file.close()
        if not (refused and was_there):  # a refusal leaves the folder as it found it
            with suppress(OSError):
                path.unlink()
        file.close()


def _acquire(path: Path) -> BinaryIO:
    for _ in range(_ATTEMPTS):
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)
        taken = _try_lock(file)
        if taken is None and not _names_a_live_process(file):
            file.seek(0)
            file.truncate()
            file.write(json.dumps(_identify(os.getpid())).encode())
            notice(
                f"The file system of {path.parent} has no locks, so a second run in this folder is refused only "
                "on this computer. Do not start one on another."
            )
            return file
        with suppress(FileNotFoundError):  # the last holder may have deleted the file since it was opened
            if taken and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                return file
        file.close()
        time.sleep(_WAIT)
    raise Busy(f"Another process is running in {path.parent}. Wait for it, stop it, or choose another folder.")


def _try_lock(file: BinaryIO) -> bool | None:
    """None if the file system has no locks."""
    try:
        _lock(file)
    except OSError as error:
        return False if error.errno in (errno.EAGAIN, errno.EWOULDBLOCK, errno.EACCES) else None
    return True


def _identify(pid: int) -> list[object]:
    """The starting time tells a process from a later one with its number."""
    return [platform.node(), pid, round(psutil.Process(pid).create_time() - psutil.boot_time(), 1)]


def _names_a_live_process(file: BinaryIO) -> bool:
    try:
        owner = json.loads(file.read())
        return owner == _identify(owner[1]) and psutil.Process(owner[1]).status() != psutil.STATUS_ZOMBIE
    except (ValueError, LookupError, TypeError, psutil.Error):
        return False
