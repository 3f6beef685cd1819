"""What the dataset readers share: listing folders, and saying what is wrong with the user's files."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import KitError

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn a failure inside the block into a KitError that names `path`. Raise ValueError to add a check."""
    try:
        yield
    except KitError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise KitError(f"{path} is missing. Restore it from a fresh copy of the dataset.") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and error.errno:  # decoders raise OSError too, but without a number
            raise KitError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
        cause = error.__cause__ or error
        raise KitError(f"{path} is cut off or damaged: {cause}. Replace it with a fresh copy.") from None


def places(root: Path, *names: str) -> list[Path]:
    """Where a dataset may lie: the subfolders of `root` with one of these lower-case names, then `root` itself."""
    with reading(root):
        if not root.is_dir():
            return []
        return [*(path for path in sorted(root.iterdir()) if path.name.lower() in names and path.is_dir()), root]


def is_image(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(_IMAGE_SUFFIXES)


def image_files(folder: Path) -> list[Path]:
    """In the same order on every file system."""
    with reading(folder):
        return sorted((path for path in folder.iterdir() if is_image(path.name)), key=lambda path: path.name)


def all_or_none(folder: Path, names: Iterable[str]) -> list[Path]:
    """Files that belong together. To find only some of them is an error."""
    paths = [folder / name for name in names]
    missing = [path.name for path in paths if not path.is_file()]
    if 0 < len(missing) < len(paths):
        found = next(path.name for path in paths if path.is_file())
        raise KitError(f"{folder} has {found} but lacks {', '.join(missing)}. Add the rest from a fresh copy.")
    return [] if missing else paths


def not_found(title: str, root: Path | None, layouts: Iterable[str], *, downloadable: bool) -> KitError:
    if root is None:
        problem = f"{title} is never downloaded, and no data folder was given"
    else:
        problem = f"No {title} in {root}{'' if root.is_dir() else ', which is not a folder'}"
    fix = "Correct --data-dir, or leave it out to download the data" if downloadable else "Point --data-dir at it"
    return KitError("\n".join([f"{problem}. {fix}. The folder must hold one of:", *(f"  {x}" for x in layouts)]))


def checked_labels(values: object, count: int, lowest: int, highest: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.shape != (count,) or labels.dtype.kind not in "iuf":
        raise ValueError(f"it does not have one label for each of its {count:,} images")
    if not np.isin(labels, range(lowest, highest + 1)).all():
        raise ValueError(f"its labels are not all between {lowest} and {highest}")
    return labels.astype(np.int64)


def size_notes(train: Sized, test: Sized, *published: tuple[int, int]) -> tuple[str, ...]:
    """A note, unless the splits have one of the `published` pairs of sizes."""
    if (len(train), len(test)) in published:
        return ()
    return (
        f"The files give {len(train):,} training and {len(test):,} test images, "
        f"not the benchmark's {published[0][0]:,} and {published[0][1]:,}.",
    )
