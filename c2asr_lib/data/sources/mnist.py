"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from their IDX files."""

import gzip
import hashlib
import math
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from ...errors import KitError
from ..batch import Batch, Splits
from .cache import default_data_dir
from .download import Download, fetch_file
from .faults import checked_labels, reading, size_notes
from .search import not_found, places

DIGITS = tuple("0123456789")
GARMENTS = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


@dataclass(frozen=True)
class Edition:
    """The two datasets share their file names and sizes. Only a folder's name or the content tells them apart."""

    title: str
    folder: str  # as torchvision names it
    site: str
    packed_md5: tuple[str, ...]  # of each of _FILES as it is downloaded
    content_md5: tuple[str, ...]  # and once it is unpacked, which also fits copies that were compressed anew


MNIST = Edition(
    "MNIST",
    "MNIST",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    packed_md5=(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
    content_md5=(
        "6bbc9ace898e44ae57da46a324031adb",
        "a25bea736e30d166cdddb491f175f624",
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ),
)
FASHION = Edition(
    "Fashion-MNIST",
    "FashionMNIST",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    packed_md5=(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
    content_md5=(
        "f4a8712d7a061bf5bd6d2ca38dc4d50a",
        "9018921c3c673c538a1fc5bad174d6f9",
        "8181f5470baa50b63fa0f6fddb340f0a",
        "15d484375f8d13e6eb1aabb0c3f46965",
    ),
)


def read_mnist(data_dir: Path | None) -> Splits:
    return _read(MNIST, FASHION, data_dir)


def read_fashion(data_dir: Path | None) -> Splits:
    return _read(FASHION, MNIST, data_dir)


def _read(wanted: Edition, other: Edition, data_dir: Path | None) -> Splits:
    paths = _fetch(wanted) if data_dir is None else _locate(wanted, data_dir)
    arrays, published = [], True
    for path, own_md5 in zip(paths, wanted.content_md5, strict=True):
        with reading(path):
            content, array = _parse(path, (28, 28) if "images" in path.name else ())
        arrays.append(array)
        md5 = hashlib.md5(content, usedforsecurity=False).hexdigest()
        published &= md5 == own_md5
        if md5 in other.content_md5:
            raise KitError(
                f"{path} belongs to {other.title}, which has the same file names as {wanted.title}. "
                f"Point --data-dir at a copy of {wanted.title}, or leave it out to download one."
            )
        if md5 != own_md5 and not _is_named_after(wanted, path.parent):
            raise KitError(
                f"{path} is not {wanted.title}'s published file, and may be {other.title}'s. Replace it with a fresh "
                f"copy or, if you changed it on purpose, keep it in a folder called {wanted.folder}."
            )
    train, test = _padded(arrays[0], arrays[1], paths[1]), _padded(arrays[2], arrays[3], paths[3])
    changed = () if published else (f"The files differ from the published {wanted.title}.",)
    return Splits(train, test, size_notes(train, test, (60_000, 10_000)) or changed)


def _fetch(edition: Edition) -> list[Path]:
    folder = default_data_dir() / edition.folder / "raw"
    return [
        _find(folder, name) or fetch_file(Download(f"{edition.site}{name}.gz", md5), folder)
        for name, md5 in zip(_FILES, edition.packed_md5, strict=True)
    ]


def _locate(edition: Edition, root: Path) -> list[Path]:
    spellings = {edition.title.lower().replace("-", joint) for joint in ("", "-", "_")}
    for folder in (inner for place in places(root, *spellings) for inner in (place / "raw", place)):
        found = {name: path for name in _FILES if (path := _find(folder, name))}
        if len(found) == len(_FILES):
            return list(found.values())
        if found:
            missing = ", ".join(name for name in _FILES if name not in found)
            raise KitError(f"{folder} lacks {missing}. Add the rest from a fresh copy of {edition.title}.")
    expected = [f"{edition.folder}/raw/{_FILES[0]} and its three companions, with or without .gz", "those four files"]
    raise not_found(edition.title, root, expected, downloadable=True)


def _find(folder: Path, name: str) -> Path | None:
    with reading(folder):
        return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def _is_named_after(edition: Edition, folder: Path) -> bool:
    folder = folder.absolute()
    name = folder.parent.name if folder.name == "raw" else folder.name
    return re.sub("[-_]", "", name.lower()) == edition.folder.lower()


def _parse(path: Path, item_shape: tuple[int, ...]) -> tuple[bytes, np.ndarray]:
    """The header is big-endian: 2048 plus the number of dimensions, and then each dimension's length."""
    fields = 2 + len(item_shape)
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        if len(header := file.read(4 * fields)) < 4 * fields:
            raise ValueError("it holds no data")
        magic, *shape = struct.unpack(f">{fields}I", header)
        if magic != 2048 + len(shape) or tuple(shape[1:]) != item_shape:
            raise ValueError(f"it is not an IDX file of {'28×28 images' if item_shape else 'labels'}")
        values, expected = file.read(), math.prod(shape)
    if not values or len(values) != expected:
        raise ValueError(f"it does not hold the {expected:,} values that its header announces")
    return header + values, np.frombuffer(values, np.uint8).reshape(shape)


def _padded(images: np.ndarray, labels: np.ndarray, label_file: Path) -> Batch:
    """A black border brings 28 pixels to the 32 that a CIFAR encoder expects, and resamples nothing."""
    with reading(label_file):
        checked = checked_labels(labels, len(images), 0, 9)
    return Batch(F.pad(torch.tensor(images)[:, None], [2] * 4), torch.from_numpy(checked))
