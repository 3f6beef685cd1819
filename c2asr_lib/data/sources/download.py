"""Fetching published files: checked, prepared under a lock, and renamed only when whole."""

import hashlib
import http.client
import os
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from tqdm import tqdm

from ...errors import KitError
from ...support.files import writable_folder
from ...support.limits import check_archive
from .reading import reading

CACHE_ADVICE = "Make room there, or set the environment variable C2ASR_CACHE_DIR to another folder."
_TIMEOUT_SECONDS, _CHUNK_BYTES = 30, 2**16


@dataclass(frozen=True)
class Download:
    url: str
    md5: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def verify(self, path: Path) -> None:
        """For a copy that is on disk already."""
        with reading(path):
            check_archive(path, path.stat().st_size)
        if _md5(path) != self.md5:
            raise KitError(f"{path} is cut off or damaged: wrong checksum. Get it again from {self.url}.")


@dataclass(frozen=True)
class Archive(Download):
    folder: str  # the folder inside it
    files: tuple[str, ...]  # what we need from that folder


def default_data_dir() -> Path:
    """The user's cache. It can be moved, because a home folder on a cluster seldom has room for datasets."""
    return Path(os.environ.get("C2ASR_CACHE_DIR") or user_cache_path("c2asr", appauthor=False)).expanduser()


def cache_folder(name: str) -> Path:
    try:
        return writable_folder(default_data_dir() / name)
    except KitError as error:
        raise KitError(f"{error} The environment variable C2ASR_CACHE_DIR sets the cache's place.") from None


def fetch_file(download: Download, folder: Path) -> Path:
    """The file in `folder`, downloaded unless it is there."""
    target = folder / download.name
    with _preparing(folder, download.name) as scratch:
        if not target.is_file():
            _download(download, scratch / download.name, folder)
            (scratch / download.name).replace(target)
    return target


def fetch(archive: Archive, root: Path) -> Path:
    """The archive's folder under `root`. A copy of the archive lying in `root` saves the download."""
    target = root / archive.folder
    with _preparing(root, archive.folder) as scratch:
        if all((target / name).is_file() for name in archive.files):
            return target
        source = root / archive.name
        if source.is_file():
            archive.verify(source)
        else:
            source = scratch / archive.name
            _download(archive, source, root)
        unpacked = scratch / archive.folder
        _unpack(archive, source, unpacked)
        target.mkdir(exist_ok=True)
        for name in archive.files:
            (unpacked / name).replace(target / name)
    return target


@contextmanager
def _preparing(folder: Path, name: str) -> Iterator[Path]:
    """The sole right to prepare `name` in `folder`, and a scratch folder on the same disk."""
    writable_folder(folder)
    try:
        # The operating system drops this lock when its holder dies, so a dead job blocks no one.
        with FileLock(folder / f".{name}.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise KitError(f"Cannot write {folder / name}: {error.strerror}. Make room there, and run again.") from None


def _download(download: Download, path: Path, folder: Path) -> None:
    by_hand = f"Fetch it by hand, put it in {folder}, and run again."
    try:
        with (
            urllib.request.urlopen(download.url, timeout=_TIMEOUT_SECONDS) as response,
            path.open("wb") as file,
            tqdm.wrapattr(file, "write", total=response.length, desc=download.name, leave=False) as counted,
        ):
            check_archive(download.url, response.length or 0)
            while chunk := response.read(_CHUNK_BYTES):
                counted.write(chunk)
                check_archive(download.url, file.tell())  # a server need not announce the size
    except (OSError, http.client.HTTPException) as error:
        raise KitError(f"Could not download {download.url} ({error}). {by_hand}") from None
    if _md5(path) != download.md5:
        raise KitError(f"The download of {download.url} has the wrong checksum and was discarded. {by_hand}")


def _unpack(archive: Archive, source: Path, folder: Path) -> None:
    """Copy the wanted members under names of our choosing, so that none can land outside `folder`."""
    folder.mkdir()
    wanted = {f"{archive.folder}/{name}": folder / name for name in archive.files}
    unpacked = 0
    with tarfile.open(source) as tar:
        for member in tar:
            unpacked += member.size
            check_archive(archive.name, unpacked, unpacked=True)
            if member.name in wanted and member.isfile() and (content := tar.extractfile(member)):
                with wanted[member.name].open("wb") as file:
                    shutil.copyfileobj(content, file)


def _md5(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
