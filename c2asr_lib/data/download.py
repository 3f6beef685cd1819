"""Fetching a published archive: checked, unpacked under a lock, and renamed only when whole."""

import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from tqdm import tqdm

from ..errors import KitError
from ..files import writable_folder

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    folder: str  # the folder inside it
    files: tuple[str, ...]  # what we need from that folder

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def default_data_dir() -> Path:
    return user_cache_path("c2asr", appauthor=False)


def fetch(archive: Archive, root: Path) -> Path:
    """The archive's folder under `root`. A copy of the archive lying in `root` saves the download."""
    target = writable_folder(root) / archive.folder
    # The operating system drops this lock when its holder dies, so a dead job blocks no one.
    with FileLock(root / f".{archive.folder}.lock"), tempfile.TemporaryDirectory(dir=root) as scratch:
        if all((target / name).is_file() for name in archive.files):
            return target
        source = root / archive.name
        if source.is_file():
            if _md5(source) != archive.md5:
                raise KitError(f"{source} is cut off or damaged: wrong checksum. Get it again from {archive.url}.")
        else:
            source = Path(scratch) / archive.name
            _download(archive, source, root)
        unpacked = Path(scratch) / archive.folder
        _unpack(archive, source, unpacked)
        target.mkdir(exist_ok=True)
        for name in archive.files:
            (unpacked / name).replace(target / name)
    return target


def _download(archive: Archive, path: Path, root: Path) -> None:
    by_hand = f"Fetch it by hand, put it in {root}, and run again."
    try:
        with (
            urllib.request.urlopen(archive.url, timeout=_TIMEOUT_SECONDS) as response,
            path.open("wb") as file,
            tqdm.wrapattr(file, "write", total=response.length, desc=archive.name, leave=False) as counted,
        ):
            shutil.copyfileobj(response, counted)
    except (OSError, http.client.HTTPException) as error:
        raise KitError(f"Could not download {archive.url} ({error}). {by_hand}") from None
    if _md5(path) != archive.md5:
        raise KitError(f"The download of {archive.url} has the wrong checksum and was discarded. {by_hand}")


def _unpack(archive: Archive, source: Path, folder: Path) -> None:
    """Copy the wanted members under names of our choosing, so that none can land outside `folder`."""
    folder.mkdir()
    wanted = {f"{archive.folder}/{name}": folder / name for name in archive.files}
    with tarfile.open(source) as tar:
        for member in tar:
            if member.name in wanted and (content := tar.extractfile(member)):
                wanted[member.name].write_bytes(content.read())


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
