"""CORe50 (Lomonaco and Maltoni, 2017): 50 objects, each filmed in 11 recordings."""

import math
import re
import struct
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import IO

import numpy as np

from ...errors import KitError
from ..batch import Splits
from .cache import Contents, batch_of, decode_files, decode_once, fingerprint
from .decoder import longer_side
from .dualnet_lists import listed_rows
from .faults import reading, size_notes
from .pickles import read_plain_list
from .search import all_or_none, image_files, not_found, places

_CATEGORIES = "plug adapter, mobile phone, scissors, light bulb, can, glass, ball, marker, cup, remote control"
CLASSES = tuple(f"{category} {number}" for category in _CATEGORIES.split(", ") for number in range(1, 6))
VALIDATION_CLASSES = CLASSES[:15]
SIZE = 128

_CLIPS = list(product(range(1, 12), range(1, 51)))  # recording, object
_TEST_RECORDINGS = (3, 7, 10)
_VALIDATION_RECORDING = 11
_PUBLISHED_SIZES = (119_894, 44_972), (119_894, 44_971)  # DualNet's test list lacks one frame
_NAME = re.compile(r"s(\d+)/o(\d+)/[^/]+")
_MEMBER = "x.npy"
_LAYOUTS = (
    "core50_imgs.bin and paths.pkl",
    "core50_imgs.npz and paths.pkl",
    "core50_128x128/s1/o1/C_01_01_000.png …, up to s11/o50",
    "core50_32x32/s1/o1/C_01_01_000.png …, up to s11/o50",
)


def read(data_dir: Path | None) -> Splits:
    return _read(data_dir, validation=False)


def read_validation(data_dir: Path | None) -> Splits:
    """The first three tasks, scored on one of their training recordings, so that tuning sees no test frame."""
    return _read(data_dir, validation=True)


def _read(data_dir: Path | None, validation: bool) -> Splits:
    folders = places(data_dir, "core50") if data_dir else []
    lists = next(filter(None, (all_or_none(folder, ["core50_tr.csv", "core50_te.csv"]) for folder in folders)), None)
    found = next(filter(None, map(_open, folders)), None)
    if found is None:
        raise not_found("CORe50", data_dir, _LAYOUTS, downloadable=False)
    array, names = found
    recordings, objects = np.array([_clip(name) for name in names]).T

    if lists:
        train, test = map(np.array, listed_rows(lists, names))
        for path, rows in zip(lists, (train, test), strict=True):
            with reading(path):
                if len(set(objects[rows])) != len(CLASSES):
                    raise ValueError("it does not list all 50 objects")
    else:
        is_test = np.isin(recordings, _TEST_RECORDINGS)
        train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    # Sorting makes every layout give the same splits, whatever the order of its rows.
    order = np.lexsort((names, objects, recordings))
    train, test = order[np.isin(order, train)], order[np.isin(order, test)]

    notes = size_notes(train, test, *_PUBLISHED_SIZES)
    if array.shape[1] != SIZE:
        notes += (f"The images are {array.shape[1]} pixels wide, not the benchmark's {SIZE}.",)
    if validation:
        train = train[objects[train] <= len(VALIDATION_CLASSES)]
        held_out = recordings[train] == _VALIDATION_RECORDING
        train, test = train[~held_out], train[held_out]
    return Splits(batch_of(array, train, objects[train] - 1), batch_of(array, test, objects[test] - 1), notes)


def _clip(name: str) -> tuple[int, int]:
    if not (match := _NAME.fullmatch(name)):
        raise ValueError(f"{name[:80]!r} is not a path like s1/o1/C_01_01_000.png")
    return int(match[1]), int(match[2])


def _open(folder: Path) -> tuple[np.ndarray, list[str]] | None:
    """The frames, and the path of each from its recording's folder on. The cheapest layout to open comes first."""
    for name, open_array in (("core50_imgs.bin", _map_raw), ("core50_imgs.npz", _open_npz)):
        if (folder / name).is_file():
            path, index = all_or_none(folder, [name, "paths.pkl"])
            names = _read_names(index)
            with reading(path):
                return open_array(path, len(names)), names
    for tree in (folder / "core50_128x128", folder / "core50_32x32", folder):
        if any((tree / f"s{recording}").is_dir() for recording in range(1, 12)):
            return _decode_tree(tree)
    return None


def _read_names(path: Path) -> list[str]:
    with reading(path):
        names = ["/".join(name.replace("\\", "/").split("/")[-3:]) for name in read_plain_list(path)]
        if set(map(_clip, names)) != set(_CLIPS):
            raise ValueError("it does not list 50 objects in each of 11 recordings")
    return names


def _map_raw(path: Path, count: int) -> np.ndarray:
    shape, size = (count, SIZE, SIZE, 3), path.stat().st_size
    if size != math.prod(shape):
        raise ValueError(f"it has {size:,} bytes, but the {count:,} frames of paths.pkl take {math.prod(shape):,}")
    return np.memmap(path, np.uint8, "r", shape=shape)


def _open_npz(path: Path, count: int) -> np.ndarray:
    """np.load would read all 8 GB. An uncompressed member can be mapped where it lies; a compressed one is cached."""
    with zipfile.ZipFile(path) as archive:
        if _MEMBER not in archive.namelist():
            raise ValueError("it has no array called x")
        entry = archive.getinfo(_MEMBER)
        with archive.open(entry) as member:
            shape = _read_header(member, count)
            start = member.tell()
            if entry.file_size != start + math.prod(shape):
                raise ValueError("its array is not as long as its header says")
            if entry.compress_type != zipfile.ZIP_STORED:
                contents = Contents(count, shape[1], _frames(path, member, shape))
                return decode_once("core50", fingerprint([path]), lambda: contents)[0]
    with path.open("rb") as file:
        # A member follows its local header: 30 bytes, which end with the lengths of the two fields after them.
        file.seek(entry.header_offset + 26)
        start += entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    return np.memmap(path, np.uint8, "r", offset=start, shape=shape)


def _read_header(member: IO[bytes], count: int) -> tuple[int, ...]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, column_major, dtype = read_header(member)
    if len(shape) != 4 or shape != (count, shape[1], shape[1], 3) or dtype != np.uint8 or column_major:
        raise ValueError(f"its x is not a row-major uint8 array of the {count:,} square RGB frames of paths.pkl")
    return shape


def _frames(path: Path, member: IO[bytes], shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    with reading(path):
        for _ in range(shape[0]):
            yield np.frombuffer(member.read(math.prod(shape[1:])), np.uint8).reshape(shape[1:])


def _decode_tree(tree: Path) -> tuple[np.ndarray, list[str]]:
    paths: list[Path] = []
    for recording, number in _CLIPS:
        folder = tree / f"s{recording}" / f"o{number}"
        frames = image_files(folder)
        if not frames:
            raise KitError(f"{folder} holds no frames. Unpack CORe50 again.")
        paths += frames

    def open_up() -> Contents:
        # A reduced copy keeps its size: enlarging it would take 8 GB and add nothing.
        with reading(paths[0]):
            size = min(SIZE, longer_side(paths[0]))
        return Contents(len(paths), size, decode_files(paths, size))

    return decode_once("core50", fingerprint(paths), open_up)[0], ["/".join(path.parts[-3:]) for path in paths]
