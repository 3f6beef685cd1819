"""The classes, splits and files of a user's dataset, as known before any image is opened."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..sources.decoder import READ_SUFFIXES, UNREAD_SUFFIXES

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SYSTEM_NAMES = (
    *(".ipynb_checkpoints", "__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"),
    *("lost+found", "thumbs.db", "desktop.ini", "icon\r"),
)


class Entry(NamedTuple):
    name: str  # relative to the dataset, with forward slashes
    path: str
    label: str
    split: str  # train, valid or test


@dataclass
class Listing:
    classes: list[str] = field(default_factory=list)  # including those without images
    splits: set[str] = field(default_factory=set)
    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # faults of the layout, which stop any run
    bad_files: list[str] = field(default_factory=list)  # faults of single files, which a run can skip
    notes: list[str] = field(default_factory=list)  # the result records these, so they hold no paths
    remarks: list[str] = field(default_factory=list)  # only `check-data` shows these
    watched: list[str] = field(default_factory=list)  # the folders, or the CSV file, that the listing was read from

    def settle(self) -> None:
        """Put everything in an order that no file system affects, and check that each class can be scored."""
        self.classes = sorted(set(self.classes), key=natural_order)
        self.entries.sort(key=_file_order)
        if self.splits == {"train", "valid"}:  # as in ImageNet, whose `val` is what results are reported on
            self.splits = {"train", "test"}
            self.entries = [e._replace(split="test") if e.split == "valid" else e for e in self.entries]
        if not self.problems:
            self.problems += self.shortfalls(self.entries)

    def shortfalls(self, entries: Iterable[Entry]) -> list[str]:
        """A sentence for each class that these entries leave without images to train on or to score."""
        counts, problems = Counter((entry.label, entry.split) for entry in entries), []
        for name in self.classes:
            found = {split: counts[name, split] for split in ("train", "valid", "test") if split in self.splits}
            if not any(found.values()):
                problems.append(f"The class {name!r} has no usable images. Add some, or remove the class.")
            elif not all(found.values()):
                described = ", ".join(f"{count:,} to {split}" for split, count in found.items())
                problems.append(
                    f"The class {name!r} has images in only some splits ({described.replace('to valid', 'to validate')}"
                    "). Every split needs the same classes, spelt alike."
                )
            elif found == {"train": 1}:
                problems.append(
                    f"The class {name!r} has only one usable image, and needs two: one to train on and one to test. "
                    "Add more, or remove the class."
                )
        return problems


def stamp_of(path: str) -> tuple[int, ...] | None:
    """Changes with the file or folder. A copying tool can restore its modification time, but not its change time."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each image would double the time)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def is_picture(name: str) -> bool:
    return name.lower().endswith(READ_SUFFIXES + UNREAD_SUFFIXES)


def composed(text: str) -> str:
    """macOS often stores é as two characters, where other systems and spreadsheets have one."""
    return unicodedata.normalize("NFC", text)


def natural_order(text: str) -> tuple[str, str]:
    """A sort key that puts `2` before `10`, and `ant` before `Bee`."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), text.casefold()), text


def _file_order(entry: Entry) -> tuple[str, ...]:
    stem, dot, suffix = entry.name.rpartition(".")
    return *natural_order(stem if dot else suffix), suffix.lower(), entry.path
