"""Saying what is wrong with a benchmark's files, or how they depart from the published ones."""

import zipfile
import zlib
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...errors import KitError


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
