"""From a path to its listing, and to the few facts about it that settings depend on."""

import os
import time
from collections import Counter
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from ...config import Config
from ...errors import KitError
from ...support.text import printable
from .from_csv import list_csv
from .from_folders import list_folder
from .listing import Listing, Reading, is_picture, stamp_of

_ADVICE = {
    (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"): "a spreadsheet. Save it as CSV UTF-8, and give that file",
    (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"): "an archive. Unpack it, and give the folder",
}
_CLOCK_TICK_NS = 2 * 10**9  # the coarsest file systems keep times to two seconds


class Outline(NamedTuple):
    """What a run's settings need to know about the dataset."""

    classes: tuple[str, ...]
    tasks: dict[str, tuple[str, ...]]  # each with its own classes
    splits: frozenset[str]  # those that any task has
    typical: int  # the median class's number of files, not counting a test or validation split


_remembered: dict[tuple[Path, Reading], tuple[Outline, dict[str, object]]] = {}


def reading_for(config: Config) -> Reading:
    return Reading("tasks", config.task_order) if config.scenario == "domain" else Reading()


def list_dataset(path: Path, reading: Reading) -> Listing:
    """Read the listing from the disk, and remember its outline with the stamps of its folders or its CSV file."""
    _remembered.pop((path, reading), None)
    started = time.time_ns()
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)
    listing = list_folder(path, reading) if is_folder else _list_file(path)
    listing.settle()
    stamps = {name: stamp_of(name) for name in listing.watched}
    # Two changes within one tick of the clock give the same stamp, so what has just changed is not remembered.
    if not listing.problems and all(stamp and max(stamp[:2]) < started - _CLOCK_TICK_NS for stamp in stamps.values()):
        _remembered[path, reading] = _outline(listing), dict(stamps)
    return listing


def outline_of(path: Path, reading: Reading) -> Outline:
    """This is called several times for every run. While nothing changes, it costs one `stat` for each folder."""
    outline, stamps = _remembered.get((path, reading), (None, {}))
    if outline and all(stamp_of(name) == stamp for name, stamp in stamps.items()):
        return outline
    listing = list_dataset(path, reading)
    if listing.problems:
        raise refusal(path, [*listing.problems, *listing.bad_files])
    return _outline(listing)


def refusal(path: Path, problems: list[str], advice: str = "") -> KitError:
    lines = [f"The dataset {path} cannot be used as it is:", *(f"  {problem}" for problem in problems), advice]
    return KitError("\n".join(map(printable, filter(None, lines))))


def _list_file(path: Path) -> Listing:
    advice = next((text for suffixes, text in _ADVICE.items() if path.suffix.lower() in suffixes), None)
    if not os.path.isfile(path):  # noqa: PTH113
        advice = "not a folder or a file that can be read. Check the path"
    elif is_picture(path.name):
        advice = "one image. Give a folder of class folders, or a CSV file of paths and labels"
    return Listing(problems=[f"{path} is {advice}."]) if advice else list_csv(path)


def _outline(listing: Listing) -> Outline:
    sizes = Counter(entry.label for entry in listing.entries if entry.split == "train")
    tasks = {task: tuple(listing.classes[task]) for task in listing.tasks}
    return Outline(listing.class_names, tasks, frozenset().union(*listing.splits.values()), median_low(sizes.values()))
