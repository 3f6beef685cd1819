"""Locks that admit one process at a time. The system frees a lock when its holder dies."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import Busy, KitError

LOCK_FILE = ".lock"

# How file systems say that they have no locks. Cray's gives 524, which has no name in Python.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, 524)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other processes out of the folder. Raises Busy at once if one is already there."""
    lock_file = folder / LOCK_FILE
    with _locked(lock_file, "Choose a folder on another file system with --out (out= in Python).", wait=False):
        try:
            yield
        finally:
            # Deleted while still locked, so that it cannot be the next holder's. On Windows, filelock deletes it.
            with suppress(OSError):
                lock_file.unlink()


@contextmanager
def waiting_for(lock_file: Path, advice: str) -> Iterator[None]:
    """Wait until the lock is free, then hold it. `advice` says how to move the folder if it cannot be locked."""
    with _locked(lock_file, advice, wait=True):
        yield


@contextmanager
def _locked(lock_file: Path, advice: str, wait: bool) -> Iterator[None]:
    folder = lock_file.parent
    try:
        # A soft lock is only a file, so one left by a killed job would block the job's restart on another computer.
        held = FileLock(lock_file, fallback_to_soft=False).acquire(blocking=wait)
    except Timeout:
        raise Busy(f"Another process is running in {folder}. Wait for it, stop it, or choose another folder.") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        lock_file.unlink(missing_ok=True)
        raise KitError(f"Cannot lock {folder}, because its file system has no locks. {advice}") from None
    with held:
        yield
