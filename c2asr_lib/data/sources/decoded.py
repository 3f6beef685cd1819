"""Decoding a dataset's images once, into a memory-mapped array in the user's cache."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from ...errors import KitError
from ...support.files import write_atomically
from ..batch import Batch
from ..on_disk import ImagesOnDisk
from .decoder import decode_plainly, strict_pillow
from .download import CACHE_ADVICE, cache_folder
from .reading import reading

T = TypeVar("T")
R = TypeVar("R")
Cached = tuple[np.ndarray, Any]

_FORMAT = 1  # raise it when the same files would decode to other pixels or facts
_THREADS = min(8, os.cpu_count() or 1)
_IMAGES_IN_FLIGHT = 256
_BAR_DELAY_SECONDS = 1


@dataclass(frozen=True)
class Contents:
    count: int
    size: int
    images: Iterable[np.ndarray]  # each uint8 [size, size, 3]; lazy, since all together may not fit in memory
    facts: dict[str, Any] = field(
        default_factory=dict
    )  # what else is slow to find out; saved as JSON after the last image


def decode_once(name: str, sources: Sequence[Path], open_up: Callable[[], Contents]) -> Cached:
    """A read-only uint8 [N, size, size, 3] array, and its facts. `open_up` runs only if `sources` are new."""
    return _load_or_store(name, cache_folder("decoded") / f"{name}-{_fingerprint(sources)}.rgb", open_up)


def decode_latest(name: str, key: str, open_up: Callable[[Cached | None], Contents]) -> Cached:
    """For images that change often: `open_up` may draw on the entry under an earlier key, which is then deleted."""
    path = cache_folder("decoded") / f"{name}-{key}.rgb"
    earlier: list[Path] = []

    def open_up_with_earlier() -> Contents:
        earlier.extend(other for other in path.parent.glob(f"{name}-*.rgb") if other != path)
        return open_up(next(filter(None, map(_load, earlier)), None))

    ready = _load_or_store("images", path, open_up_with_earlier)
    for other in earlier:
        with suppress(OSError):  # Windows keeps a file that a job has mapped; elsewhere that job keeps its pixels
            for suffix in (".rgb", ".json", ".lock"):
                other.with_suffix(suffix).unlink()
    return ready


def counting(activity: str, images: int) -> tqdm:
    """A progress bar on stderr, which quick work never shows."""
    return tqdm(total=images, desc=activity, unit="image", ncols=100, delay=_BAR_DELAY_SECONDS, leave=False)


def _load_or_store(name: str, path: Path, open_up: Callable[[], Contents]) -> Cached:
    if not (ready := _load(path)):
        # The operating system drops this lock when its holder dies, so a dead job blocks no one.
        with FileLock(path.with_suffix(".lock")), strict_pillow():
            if not (ready := _load(path)):
                _store(name, open_up(), path)
                ready = _load(path)
    if not ready:
        raise KitError(f"Cannot map {path} into memory. {CACHE_ADVICE}")
    return ready


def batch_of(array: np.ndarray, rows: Sequence[int] | np.ndarray, labels: Sequence[int] | np.ndarray) -> Batch:
    return Batch(ImagesOnDisk(array, torch.tensor(rows, dtype=torch.int64)), torch.tensor(labels, dtype=torch.int64))


def in_parallel(decode: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Threads are enough, because Pillow releases the GIL. Going by chunks keeps a slow disk from filling memory."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(items), _IMAGES_IN_FLIGHT):
            yield from pool.map(decode, items[start : start + _IMAGES_IN_FLIGHT])


def decode_files(
    paths: Sequence[Path], size: int, read: Callable[[Path], bytes] = Path.read_bytes
) -> Iterator[np.ndarray]:
    """A benchmark's images, in order."""
    return in_parallel(lambda path: decode_plainly(path, size, read), paths)


def _fingerprint(sources: Sequence[Path]) -> str:
    """Only the end of each path counts, so that a dataset can be moved without being decoded again."""
    digest = hashlib.sha256(bytes([_FORMAT]))
    for path in sources:
        with reading(path):
            status = path.stat()
        digest.update(ascii((path.parent.name, path.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]


def _load(path: Path) -> Cached | None:
    """None if the entry is absent or not whole."""
    try:
        record = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        return np.memmap(path, np.uint8, "r", shape=tuple(record["shape"])), record["facts"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _store(name: str, contents: Contents, path: Path) -> None:
    shape = (contents.count, contents.size, contents.size, 3)
    partial = path.with_suffix(".part")
    try:
        partial.unlink(missing_ok=True)  # a killed job's
        needed, free = math.prod(shape), shutil.disk_usage(path.parent).free
        if needed > free:
            raise KitError(
                f"Decoding {name} needs {needed / 1e6:,.0f} MB in {path.parent}, which has {free / 1e6:,.0f} MB free. "
                + CACHE_ADVICE
            )
        # Plain writes: on a full disk they raise an error, where writing through a map kills the process.
        with partial.open("wb") as file, counting(f"Decoding {name}", contents.count) as bar:
            for image in contents.images:
                file.write(image.tobytes())
                bar.update()
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        write_atomically(path.with_suffix(".json"), json.dumps({"shape": shape, "facts": contents.facts}))
    except OSError as error:
        raise KitError(f"Cannot write the decoded images to {path.parent}: {error.strerror}. {CACHE_ADVICE}") from None
    finally:
        partial.unlink(missing_ok=True)
