"""The classes, splits and files of a user's dataset, as known before any image is opened."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal, NamedTuple

from ...config import read_order
from ...support.text import counted, printable, some_of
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
NO_LABEL = ""


class Reading(NamedTuple):
    """How a dataset is read."""

    # "classes": every image needs a label. "one task": none does. "tasks": the dataset names its tasks, too.
    kind: Literal["classes", "one task", "tasks"] = "classes"
    order: str | None = None  # the setting task_order


class Entry(NamedTuple):
    name: str  # relative to the dataset, with forward slashes
    path: str
    label: str  # or NO_LABEL
    split: str  # train, valid or test
    task: str = ""


@dataclass
class Listing:
    reading: Reading = field(default_factory=Reading)
    tasks: list[str] = field(default_factory=lambda: [""])  # a dataset that is read as classes has one, with no name
    classes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # of each task
    splits: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # those that the user made in each
    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # faults of the layout, which stop any run
    bad_files: list[str] = field(default_factory=list)  # faults of single files, which a run can skip
    notes: list[str] = field(default_factory=list)  # the result records these, so they hold no paths
    remarks: list[str] = field(default_factory=list)  # only `check-data` shows these
    watched: list[str] = field(default_factory=list)  # the folders, or the CSV file, that the listing was read from
    has_task_column: bool = False
    is_bare: bool = False  # only images, with no sign of classes or of tasks

    @property
    def needs_labels(self) -> bool:
        return self.reading.kind == "classes"

    @property
    def class_names(self) -> tuple[str, ...]:
        """In order of first appearance, so that a later task never renumbers an earlier one's classes."""
        return tuple(dict.fromkeys(name for task in self.tasks for name in self.classes[task]))

    def choose_tasks(self, found: Collection[str]) -> None:
        """Keep the tasks that task_order names, in its order, or else all of them."""
        shown = {printable(name): name for name in found}  # as a Spec has them
        order = self.reading.order
        wanted = [printable(composed(name)) for name in read_order(order)] if order else list(shown)
        for name in wanted:
            if name not in shown:
                hint = "".join(f" Did you mean {nearest!r}?" for nearest in get_close_matches(name, shown, n=1))
                self.problems.append(
                    f"task_order names {name!r}, which is not a task.{hint} There are {some_of(shown, 20)}."
                )
        self.tasks = [shown[name] for name in dict.fromkeys(wanted) if name in shown]
        if left_out := len(found) - len(self.tasks):
            self.notes.append(f"task_order leaves out {counted(left_out, 'task')}.")

    def settle(self) -> None:
        """Put everything in an order that no file system affects, and check that each class can be scored."""
        if not self.needs_labels:
            self._keep_what_can_be_used()
        for task in self.tasks:
            self.classes[task] = sorted(set(self.classes[task]), key=natural_order)
        places = {task: place for place, task in enumerate(self.tasks)}
        self.entries.sort(key=lambda entry: (places[entry.task], _file_order(entry)))
        # As in ImageNet, whose `val` is what results are reported on.
        if renamed := {task for task in self.tasks if self.splits[task] == {"train", "valid"}}:
            self.splits.update({task: {"train", "test"} for task in renamed})
            self.entries = [
                e._replace(split="test") if e.split == "valid" and e.task in renamed else e for e in self.entries
            ]
        if not self.problems:
            self.problems += self.shortfalls(self.entries)

    def _keep_what_can_be_used(self) -> None:
        """A task has only the classes and the splits that it has images for."""
        usable = [entry for entry in self.entries if entry.label or entry.split == "train"]
        if unused := len(self.entries) - len(usable):
            self.notes.append(f"Unlabelled in a test or validation split, and so not used: {counted(unused, 'image')}.")
        self.entries, self.classes, self.splits = usable, defaultdict(list), defaultdict(set)
        for task, label, split in {(entry.task, entry.label, entry.split) for entry in usable}:
            self.classes[task] += [label] if label else []
            self.splits[task].add(split)

    def shortfalls(self, entries: Iterable[Entry]) -> list[str]:
        """A sentence for each class or task that these entries leave without the images that it needs."""
        counts: dict[str, Counter[tuple[str, str]]] = {task: Counter() for task in self.tasks}
        for entry in entries:
            counts[entry.task][entry.label, entry.split] += 1
        check = self._short_classes if self.needs_labels else self._short_task
        return [problem for task in self.tasks for problem in check(task, counts[task])]

    def _short_task(self, task: str, counts: Counter[tuple[str, str]]) -> list[str]:
        trained = {label: count for (label, split), count in counts.items() if split == "train"}
        if (total := sum(trained.values())) < 2:
            return [
                f"The task {task!r} has {counted(total, 'usable training image')}, and needs two. Add some, "
                "or leave the task out."
            ]
        strays = sorted({label for label, _ in counts} - trained.keys())
        if strays and len(trained.keys() - {NO_LABEL}) > 1:
            return [
                f"The task {task!r} would be scored on {some_of(strays)}, of which it has no training image. "
                "Add some, and spell each class alike in every split."
            ]
        return []

    def _short_classes(self, task: str, counts: Counter[tuple[str, str]]) -> list[str]:
        problems = []
        for name in self.classes[task]:
            found = {split: counts[name, split] for split in ("train", "valid", "test") if split in self.splits[task]}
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
