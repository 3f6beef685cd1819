"""CIFAR-10 (Krizhevsky, 2009), in the binary or the Python layout."""

from pathlib import Path

import numpy as np
import torch

from ..errors import KitError
from .batch import Batch, Splits
from .download import Archive, default_data_dir, fetch
from .pickles import read_plain_pickle

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
IMAGES_PER_FILE = 10_000
_IMAGE_BYTES = 3 * 32 * 32
_STEMS = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")

BINARY = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    md5="c32a1d4ab5d03f1284b67883e8d87530",
    folder="cifar-10-batches-bin",
    files=tuple(f"{stem}.bin" for stem in _STEMS),
)
PYTHON = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    md5="c58f30108f718f92721af3b95e74349a",
    folder="cifar-10-batches-py",
    files=_STEMS,
)


def read_cifar10(data_dir: Path | None) -> Splits:
    *train, test = (_read_file(path) for path in _locate(data_dir))
    return Splits(Batch.cat(train), test)


def _locate(data_dir: Path | None) -> list[Path]:
    """The six files. Only the kit's own cache is ever downloaded into: a wrong `data_dir` is an error."""
    root = data_dir or default_data_dir()
    layouts = (BINARY, PYTHON)
    candidates = [
        [folder / name for name in layout.files] for layout in layouts for folder in (root / layout.folder, root)
    ]
    best = max(candidates, key=lambda paths: sum(path.is_file() for path in paths))
    missing = [path.name for path in best if not path.is_file()]
    if not missing:
        return best
    if len(missing) < len(best) and data_dir is not None:
        raise KitError(f"{best[0].parent} lacks {', '.join(missing)}. Unpack CIFAR-10 there again.")
    archive = next((layout for layout in layouts if (root / layout.name).is_file()), None)
    if archive is None and data_dir is not None:
        raise KitError(
            f"No CIFAR-10 in {root}{'' if root.is_dir() else ', which is not a folder'}. Expected "
            f"{BINARY.folder}/data_batch_1.bin …, {PYTHON.folder}/data_batch_1 …, or the archive of either. "
            "Correct --data-dir, or leave it out to download the data."
        )
    archive = archive or BINARY
    folder = fetch(archive, root)
    return [folder / name for name in archive.files]


def _read_file(path: Path) -> Batch:
    try:
        pixels, labels = _read_binary(path) if path.suffix == ".bin" else _read_python(path)
        if labels.min() < 0 or labels.max() >= len(CLASSES):
            raise ValueError("its labels are not all between 0 and 9")
    except OSError as error:
        raise KitError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except ValueError as error:
        raise KitError(f"{path} is cut off or damaged: {error}. Replace it with a fresh copy.") from None
    return Batch(torch.tensor(pixels).reshape(-1, 3, 32, 32), torch.tensor(labels).long())


def _read_binary(path: Path) -> tuple[np.ndarray, np.ndarray]:
    size, expected = path.stat().st_size, IMAGES_PER_FILE * (1 + _IMAGE_BYTES)
    if size != expected:
        raise ValueError(f"it has {size:,} bytes, not {expected:,}")
    records = np.fromfile(path, dtype=np.uint8).reshape(IMAGES_PER_FILE, -1)
    return records[:, 1:], records[:, 0]


def _read_python(path: Path) -> tuple[np.ndarray, np.ndarray]:
    content = read_plain_pickle(path)
    pixels, labels = np.asarray(content.get("data")), np.asarray(content.get("labels"))
    if pixels.shape != (IMAGES_PER_FILE, _IMAGE_BYTES) or pixels.dtype != np.uint8:
        raise ValueError(f"its 'data' is not {IMAGES_PER_FILE:,} images of {_IMAGE_BYTES:,} bytes")
    if labels.shape != (IMAGES_PER_FILE,) or labels.dtype.kind not in "iu":
        raise ValueError(f"its 'labels' are not {IMAGES_PER_FILE:,} whole numbers")
    return pixels, labels
