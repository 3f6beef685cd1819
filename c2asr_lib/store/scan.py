"""Finding every run below a folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..config import Config
from ..errors import KitError
from .identity import fingerprint
from .result import FILE_NAME, Result
from .sidecars import DIVERGED_FILE, EVALUATION_FILES, FAILED_FILE, PLANNED_FILE, Divergence, Evaluation, RunRequest

Gap = Literal["diverged", "failed", "unfinished"]


@dataclass(frozen=True)
class Record:
    """What one run's folder holds."""

    folder: Path
    config: Config
    result: Result | None
    evaluations: list[Evaluation] = field(default_factory=list)
    gap: Gap | None = None  # why there is no result


def find_records(root: Path) -> tuple[list[Record], list[str]]:
    """Every run below `root`, in the order of their paths, and a message for each file that was left out."""
    records: list[Record] = []
    problems: list[str] = []
    visited = set()

    def unreadable(error: OSError) -> None:
        problems.append(f"Cannot read {error.filename}: {error.strerror}.")

    for name, subfolders, files in os.walk(root, onerror=unreadable, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited:  # by way of a link, which may form a loop
            subfolders.clear()
            continue
        visited.add(folder.resolve())
        subfolders.sort()
        for file in (file for file in (FILE_NAME, DIVERGED_FILE, PLANNED_FILE) if file in files):
            try:
                records.append(_read_record(folder / file, problems))
                break
            except KitError as error:  # the next file can still mark the gap
                problems.append(str(error))
    return records, problems


def _read_record(path: Path, problems: list[str]) -> Record:
    folder = path.parent
    if path.name == FILE_NAME:
        result = Result.load(folder)
        return Record(folder, result.config, result, _evaluations(folder, result, problems))
    if path.name == DIVERGED_FILE:
        return Record(folder, Divergence.load(path).config, None, gap="diverged")
    gap: Gap = "failed" if (folder / FAILED_FILE).exists() else "unfinished"
    return Record(folder, RunRequest.load(path).config, None, gap=gap)


def _evaluations(folder: Path, result: Result, problems: list[str]) -> list[Evaluation]:
    found = []
    for path in sorted(folder.glob(EVALUATION_FILES)):
        try:
            evaluation = Evaluation.load(path)
            if evaluation.run != fingerprint(result):
                raise KitError(f"{path} belongs to another run than the {FILE_NAME} beside it. Evaluate again.")
            found.append(evaluation)
        except KitError as error:
            problems.append(str(error))
    return found
