"""Split miniImageNet (Vinyals et al., 2016, in Ravi and Larochelle's selection), as DualNet divides it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import KitError
from ..batch import Splits
from .cache import Contents, batch_of, decode_files, decode_once, fingerprint, in_parallel
from .decoder import longer_side, resized
from .dualnet_lists import listed_rows
from .faults import checked_labels, reading, size_notes
from .pickles import as_text, read_plain_pickle
from .search import all_or_none, image_files, not_found, places

# DualNet's order, two tasks to a line.
_ORDER = """
    n09246464 n03017168 n03908618 n02971356 n02108551  n04509417 n01910747 n02606052 n04275548 n02091244
    n02120079 n01749939 n07584110 n01704323 n01770081  n04243546 n02091831 n04146614 n02110341 n09256479
    n04296562 n02074367 n02174001 n03146219 n03075370  n03272010 n13054560 n02747177 n04258138 n03888605
    n01855672 n02687172 n01981276 n03127925 n03854065  n13133613 n07613480 n03207743 n03838899 n03998194
    n02111277 n03584254 n01558993 n04418357 n02165456  n03544143 n01532829 n03924679 n02108915 n06794110
    n03676483 n03347037 n02981792 n07747607 n02113712  n04389033 n04149813 n02457408 n03527444 n03770439
    n02114548 n02219486 n02138441 n01843383 n03047690  n04067472 n02101006 n04604644 n02443484 n03535780
    n02108089 n02129165 n04443257 n03775546 n07697537  n03400231 n02089867 n02823428 n01930112 n02099601
    n03980874 n02105505 n04596742 n02950826 n03773504  n03417042 n02871525 n03337140 n02110063 n02966193
    n02116738 n04251144 n04515003 n03220513 n04522168  n04435653 n03062245 n02795169 n03476684 n04612504
"""
_IDS = tuple(_ORDER.split())
VALIDATION_CLASSES, CLASSES = _IDS[:15], _IDS[15:]
SIZE = 128

_PARTS = ("train", "val", "test")  # these divide the classes for few-shot learning, so we merge them
_FLAT_NAME = re.compile(r"n\d{16}\.\w+")
_CATEGORY_PICKLES = [f"miniImageNet_category_split_{part}.pickle" for part in ("train_phase_train", "val", "test")]
_DUALNET_LISTS = [f"mini_{stream}_{split}.csv" for stream in ("cl", "val") for split in ("train", "test")]
_LAYOUTS = (
    "images/n0153282900000005.jpg …, with or without train.csv, val.csv and test.csv",
    "processed_images/{train,val,test}/n01532829/n0153282900000005.jpg …",
    "mini-imagenet-cache-{train,val,test}.pkl",
    "miniImageNet_category_split_{train_phase_train,val,test}.pickle",
)


@dataclass(frozen=True)
class _Source:
    array: np.ndarray  # all 100 classes, so that both streams share one cache entry
    ids: list[str]  # each row's WordNet id
    side: int  # of the images before they were resized
    names: list[str] | None = None  # each row's file name; pickles have none


def read(data_dir: Path | None) -> Splits:
    return _read(data_dir, CLASSES)


def read_validation(data_dir: Path | None) -> Splits:
    return _read(data_dir, VALIDATION_CLASSES)


def _read(data_dir: Path | None, classes: tuple[str, ...]) -> Splits:
    folders = places(data_dir, "miniimagenet", "mini-imagenet", "mini_imagenet") if data_dir else []
    lists = next(filter(None, (all_or_none(folder, _DUALNET_LISTS) for folder in folders)), None)
    source = next(filter(None, map(_open, folders)), None)
    if source is None:
        raise not_found("miniImageNet", data_dir, _LAYOUTS, downloadable=False)

    notes = []
    if source.side < SIZE:
        notes.append(f"The images were enlarged from {source.side} to {SIZE} pixels; DualNet starts from full size.")
    if lists and source.names:
        parts = _divide_as_listed(source.ids, source.names, lists)
    else:
        parts = _divide_in_order(source.ids)
        reason = "cannot apply to pickles, which have no file names" if lists else "were not supplied"
        notes.append(f"Each class's first five sixths train and the rest test, because DualNet's lists {reason}.")

    labels = np.array([classes.index(wnid) if wnid in classes else -1 for wnid in source.ids])
    train, test = (batch_of(source.array, kept, labels[kept]) for kept in (rows[labels[rows] >= 0] for rows in parts))
    return Splits(train, test, (*notes, *size_notes(train, test, (500 * len(classes), 100 * len(classes)))))


def _divide_in_order(ids: list[str]) -> list[np.ndarray]:
    """The training and test rows. The last sixth of each class is for testing, which is 100 of its 600 images."""
    column, is_test = np.array(ids), np.zeros(len(ids), dtype=bool)
    for wnid in _IDS:
        rows = np.flatnonzero(column == wnid)
        is_test[rows[-max(1, len(rows) // 6) :]] = True
    return [np.flatnonzero(~is_test), np.flatnonzero(is_test)]


def _divide_as_listed(ids: list[str], names: list[str], lists: list[Path]) -> list[np.ndarray]:
    listed = listed_rows(lists, names)
    for path, rows, classes in zip(lists, listed, [CLASSES] * 2 + [VALIDATION_CLASSES] * 2, strict=True):
        with reading(path):
            if {ids[row] for row in rows} != set(classes):
                raise ValueError(f"it does not list the {len(classes)} classes of its tasks")
    return [np.array(listed[0] + listed[2]), np.array(listed[1] + listed[3])]


def _open(folder: Path) -> _Source | None:
    """Image files come first: they may be full size, and DualNet's lists can apply to them."""
    if files := _flat_files(folder) or _class_files(folder / "processed_images") or _class_files(folder):
        return _from_files(folder, files)
    middle = "validation" if (folder / "mini-imagenet-cache-validation.pkl").is_file() else "val"
    cache_pickles = [f"mini-imagenet-cache-{part}.pkl" for part in ("train", middle, "test")]
    if pickles := all_or_none(folder, cache_pickles) or all_or_none(folder, _CATEGORY_PICKLES):
        array, facts = decode_once("miniimagenet", fingerprint(pickles), lambda: _unpickle(pickles))
        return _Source(array, facts["ids"], facts["side"])
    return None


def _flat_files(folder: Path) -> list[tuple[str, Path]]:
    if not (folder / "images").is_dir():
        return []
    found = {path.name: path for path in image_files(folder / "images") if _FLAT_NAME.fullmatch(path.name)}
    tables = all_or_none(folder, [f"{part}.csv" for part in _PARTS]) if found else []
    names = sorted({name for table in tables for name in _names_in(table, found)} if tables else found)
    return [(name[:9], found[name]) for name in names]


def _names_in(table: Path, found: dict[str, Path]) -> list[str]:
    with reading(table):
        lines = table.read_text(encoding="utf-8-sig").split()
        if lines[:1] != ["filename,label"] or len(lines) == 1:
            raise ValueError("it is not Ravi and Larochelle's list, which has the header filename,label")
        for line in lines[1:]:
            name, _, wnid = line.partition(",")
            if wnid != name[:9]:
                raise ValueError(f"the line {line[:80]!r} is not <file name>,<its class>")
            if name not in found:
                raise KitError(f"{table} lists {name}, which is not in images/. Unpack the dataset again.")
    return [line.partition(",")[0] for line in lines[1:]]


def _class_files(folder: Path) -> list[tuple[str, Path]]:
    homes = [folder / part / wnid for wnid in sorted(_IDS) for part in _PARTS]
    return [(home.name, path) for home in homes if home.is_dir() for path in image_files(home)]


def _from_files(folder: Path, files: list[tuple[str, Path]]) -> _Source:
    ids, paths = [wnid for wnid, _ in files], [path for _, path in files]
    _check_classes(ids, folder)

    def open_up() -> Contents:
        # A few full-size photographs are small too, so judge by the largest of one image per class.
        side = 0
        for path in dict(files).values():
            with reading(path):
                side = max(side, longer_side(path))
        return Contents(len(paths), SIZE, decode_files(paths, SIZE), {"side": side})

    array, facts = decode_once("miniimagenet", fingerprint(paths), open_up)
    return _Source(array, ids, facts["side"], [path.name for path in paths])


def _unpickle(paths: list[Path]) -> Contents:
    images: list[np.ndarray] = []
    ids: list[str] = []
    for path in paths:
        with reading(path):
            content = read_plain_pickle(path)
            pixels = _pixels(content.get("image_data" if path.suffix == ".pkl" else "data"))
            ids += _row_ids(content, len(pixels), path)
            images += list(pixels)
    _check_classes(ids, paths[0].parent)
    enlarged = in_parallel(lambda image: resized(Image.fromarray(image), SIZE), images)
    return Contents(len(images), SIZE, enlarged, {"ids": ids, "side": max(images[0].shape[:2])})


def _pixels(value: object) -> np.ndarray:
    pixels = np.asarray(value)
    if pixels.ndim != 4 or pixels.shape[3] != 3 or pixels.dtype.kind not in "iuf" or not pixels.size:
        raise ValueError("its images are not an N×84×84×3 array")
    if pixels.dtype != np.uint8 and not (pixels.min() >= 0 and 1 < pixels.max() <= 255):
        raise ValueError("its pixel values do not run from 0 to 255")
    return pixels.astype(np.uint8, copy=False)


def _row_ids(content: dict[str, Any], count: int, path: Path) -> list[str]:
    key = "class_dict" if path.suffix == ".pkl" else "catname2label"
    try:
        table = {as_text(name): value for name, value in content[key].items()}
        if key == "class_dict":
            by_row = {int(row): name for name, rows in table.items() for row in rows}
            ids = [by_row[row] for row in range(count)]
        else:
            by_label = {int(label): name for name, label in table.items()}
            ids = [by_label[label] for label in checked_labels(content.get("labels"), count, 0, 99)]
    except (KeyError, TypeError, AttributeError):
        raise ValueError(f"its {key!r} does not give every image a class") from None
    if strange := [name for name in table if name not in _IDS]:
        raise KitError(
            f"{path} has the class {strange[0]!r}, which is not one of miniImageNet's WordNet ids, such as "
            "n01532829. Use a copy of the dataset in another layout."
        )
    return ids


def _check_classes(ids: Sequence[str], folder: Path) -> None:
    counts = dict(zip(*np.unique(ids, return_counts=True), strict=True))
    if short := [wnid for wnid in _IDS if counts.get(wnid, 0) < 2]:
        raise KitError(
            f"{folder} lacks the images of {len(short)} of miniImageNet's 100 classes, such as {short[0]}. Each needs "
            "at least two. Unpack the dataset again, with its train, val and test parts."
        )
