"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in the binary or the Python layout."""

from pathlib import Path

import numpy as np
import torch

from ...errors import KitError
from ..batch import Batch, Splits
from .cache import default_data_dir
from .download import Archive, fetch_unpacked
from .faults import checked_labels, reading, size_notes
from .pickles import read_plain_pickle
from .search import not_found

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_FINE_NAMES = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can castle
    caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin elephant
    flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree
    motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate
    poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake spider
    squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor train trout tulip turtle
    wardrobe whale willow_tree wolf woman worm
"""
CLASSES_100 = tuple(name.replace("_", " ") for name in _FINE_NAMES.split())
IMAGES_PER_FILE = 10_000  # of CIFAR-10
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
BINARY_100 = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    md5="03b5dce01913d631647c71ecec9e9cb8",
    folder="cifar-100-binary",
    files=("train.bin", "test.bin"),
)
PYTHON_100 = Archive(
    url="https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
    md5="eb9058c3a382ffc7106e4002c42a8d85",
    folder="cifar-100-python",
    files=("train", "test"),
)


def read_cifar10(data_dir: Path | None) -> Splits:
    *train, test = map(_read_cifar10_file, _locate("CIFAR-10", (BINARY, PYTHON), data_dir))
    return Splits(Batch.cat(train), test)


def read_cifar100(data_dir: Path | None) -> Splits:
    train, test = map(_read_cifar100_file, _locate("CIFAR-100", (BINARY_100, PYTHON_100), data_dir))
    return Splits(train, test, size_notes(train, test, (50_000, 10_000)))


def _locate(title: str, layouts: tuple[Archive, Archive], data_dir: Path | None) -> list[Path]:
    """The files of one layout. They are downloaded only if no `data_dir` is given; a wrong one is an error."""
    root = data_dir or default_data_dir()
    candidates = [
        [folder / name for name in layout.files] for layout in layouts for folder in (root / layout.folder, root)
    ]
    with reading(root):
        best = max(candidates, key=lambda paths: sum(path.is_file() for path in paths))
    missing = [path.name for path in best if not path.is_file()]
    if not missing:
        return best
    if len(missing) < len(best) and data_dir is not None:
        raise KitError(f"{best[0].parent} lacks {', '.join(missing)}. Unpack {title} there again.")
    archive = next((layout for layout in layouts if (root / layout.name).is_file()), None)
    if archive is None and data_dir is not None:
        expected = [f"{layout.folder}/{layout.files[0]} …, or {layout.name}" for layout in layouts]
        raise not_found(title, root, expected, downloadable=True)
    archive = archive or layouts[0]
    folder = fetch_unpacked(archive, root)
    return [folder / name for name in archive.files]


def _read_cifar10_file(path: Path) -> Batch:
    with reading(path):
        batch = _read_file(path, classes=10, label_bytes=1, label_key="labels")
        if len(batch) != IMAGES_PER_FILE:
            raise ValueError(f"it has {len(batch):,} images, not {IMAGES_PER_FILE:,}")
    return batch


def _read_cifar100_file(path: Path) -> Batch:
    with reading(path):
        batch = _read_file(path, classes=100, label_bytes=2, label_key="fine_labels")
        # A subset is allowed, so a short file need not be cut off. A cut-off one has classes of unequal size.
        counts = batch.labels.bincount(minlength=100)
        if counts.min() != counts.max():
            raise ValueError(f"its classes have {counts.min()} to {counts.max()} images, and should all have as many")
    return batch


def _read_file(path: Path, classes: int, label_bytes: int, label_key: str) -> Batch:
    labels: object
    if path.suffix == ".bin":
        raw, width = np.fromfile(path, dtype=np.uint8), label_bytes + _IMAGE_BYTES
        if not len(raw) or len(raw) % width:
            raise ValueError(f"its {len(raw):,} bytes are not whole records of {width:,}")
        records = raw.reshape(-1, width)
        pixels, labels = records[:, label_bytes:], records[:, label_bytes - 1]  # the fine label follows the coarse
    else:
        content = read_plain_pickle(path)
        pixels, labels = np.asarray(content.get("data")), content.get(label_key)
        if pixels.shape[1:] != (_IMAGE_BYTES,) or pixels.dtype != np.uint8 or not len(pixels):
            raise ValueError(f"its 'data' is not images of {_IMAGE_BYTES:,} bytes")
    checked = checked_labels(labels, len(pixels), 0, classes - 1)
    return Batch(torch.tensor(pixels).reshape(-1, 3, 32, 32), torch.from_numpy(checked))
