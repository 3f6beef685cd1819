"""SVHN's cropped digits (Netzer et al., 2011), without the `extra` split."""

from pathlib import Path

import numpy as np
import torch

from ..batch import Batch, Splits
from .cache import default_data_dir
from .download import Download, fetch_file
from .faults import checked_labels, reading, size_notes
from .search import all_or_none, not_found, places

CLASSES = tuple("0123456789")
FILES = (
    Download("http://ufldl.stanford.edu/housenumbers/train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"),
    Download("http://ufldl.stanford.edu/housenumbers/test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"),
)


def read(data_dir: Path | None) -> Splits:
    train, test = map(_read_file, _locate(data_dir))
    return Splits(train, test, size_notes(train, test, (73_257, 26_032)))


def _locate(data_dir: Path | None) -> list[Path]:
    if data_dir is None:
        return [fetch_file(file, default_data_dir() / "SVHN") for file in FILES]
    names = [file.name for file in FILES]
    for folder in places(data_dir, "svhn"):
        if paths := all_or_none(folder, names):
            return paths
    raise not_found("SVHN", data_dir, [" and ".join(names), "SVHN/ with those two files"], downloadable=True)


def _read_file(path: Path) -> Batch:
    from scipy.io import loadmat  # slow to import, and needed nowhere else

    with reading(path), path.open("rb") as file:
        try:
            content = loadmat(file, variable_names=("X", "y"))
        except Exception as error:  # a damaged file can raise nearly anything
            raise ValueError(str(error) or type(error).__name__) from None
        pixels = np.asarray(content.get("X"))
        if pixels.ndim != 4 or pixels.shape[:3] != (32, 32, 3) or pixels.dtype != np.uint8:
            raise ValueError("its X is not a 32×32×3×N array of bytes")
        labels = checked_labels(np.ravel(content.get("y", [])), pixels.shape[3], 1, 10)
    images = np.ascontiguousarray(pixels.transpose(3, 2, 0, 1))
    return Batch(torch.from_numpy(images), torch.from_numpy(labels % 10))  # the digit 0 is labelled 10
