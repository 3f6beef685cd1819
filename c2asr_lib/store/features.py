"""The file that `embed` writes, a piece at a time. docs/features.md describes it."""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ..errors import KitError
from ..support.files import atomic_file, writable_folder

FLOAT = np.dtype("<f4")

# In the archive's comment, so that NumPy sees only the two arrays.
_LABEL = {"format": "c2asr features", "format_version": 1}
_PATHS, _FEATURES = "paths.npy", "features.npy"
_PATHS_PER_WRITE = 4096


def check_destination(path: Path) -> None:
    if path.suffix.lower() != ".npz":
        raise KitError(f"The features are written as NumPy's .npz, so {path} must end in .npz.")
    writable_folder(path.parent)
    if os.path.lexists(path):
        if _label_of(path) is None:
            raise KitError(f"{path} exists, and is not a features file that embed wrote. Choose another name.")
        if not os.access(path, os.W_OK):
            raise KitError(f"{path} is read-only. Choose another name.")


def write_features(path: Path, names: Sequence[str], rows: IO[bytes], dim: int, source: str | None) -> None:
    """`rows` holds the features as raw floats. `source` is a digest of all that they were made from."""
    text = np.dtype(f"<U{max(map(len, names))}")
    with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = json.dumps(_LABEL | {"source": source}).encode()
        with archive.open(_PATHS, "w", force_zip64=True) as entry:
            _write_header(entry, text, (len(names),))
            for start in range(0, len(names), _PATHS_PER_WRITE):
                entry.write(np.array(names[start : start + _PATHS_PER_WRITE], text).tobytes())
        archive.compression = zipfile.ZIP_STORED  # floats hardly shrink
        with archive.open(_FEATURES, "w", force_zip64=True) as entry:
            _write_header(entry, FLOAT, (len(names), dim))
            rows.seek(0)
            shutil.copyfileobj(rows, entry)
        check_destination(path)  # again, as the work may have taken hours


def read_features(path: Path, source: str, rows: IO[bytes]) -> list[str] | None:
    """If the file is whole and was made from `source`, copy its features into `rows` and return its paths."""
    if _label_of(path) != _LABEL | {"source": source}:
        return None
    try:
        with zipfile.ZipFile(path) as archive, archive.open(_PATHS) as paths, archive.open(_FEATURES) as features:
            npy.read_magic(paths)
            (count,), _, text = npy.read_array_header_1_0(paths)
            names = [str(np.frombuffer(paths.read(text.itemsize), text)[0]) for _ in range(count)]
            npy.read_magic(features)
            npy.read_array_header_1_0(features)
            shutil.copyfileobj(features, rows)  # reading an entry to its end tests its checksum
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError):
        return None
    return names


def _write_header(entry: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    npy.write_array_header_1_0(entry, {"descr": dtype.str, "fortran_order": False, "shape": shape})


def _label_of(path: Path) -> dict[str, Any] | None:
    """None unless `embed` wrote the file, and nothing has been added to it since."""
    if not path.is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            label = json.loads(archive.comment)
            return label if label["format"] == _LABEL["format"] and archive.namelist() == [_PATHS, _FEATURES] else None
    except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError):
        return None
