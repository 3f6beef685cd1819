"""What a run's folder can hold beside its result, and finding every run below a folder.

docs/reproducing.md describes the files.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field

from .config import Checked, Config
from .errors import KitError
from .files import portable_name, write_atomically
from .results import FILE_NAME, Result

DIVERGED_FILE = "diverged.json"
_EVALUATION_FILES = "evaluation-*.json"


class _Stored(Checked):
    FORMAT_VERSION: ClassVar[int] = 1

    def _write(self, path: Path) -> Path:
        content = {"format_version": self.FORMAT_VERSION} | self.model_dump(mode="json")
        write_atomically(path, json.dumps(content, indent=2) + "\n")
        return path

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = dict(json.loads(path.read_text(encoding="utf-8-sig")))
            version = content.pop("format_version")
            if version == cls.FORMAT_VERSION:
                return cls(**content)
        except OSError as error:
            raise KitError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise KitError(f"{path} is damaged. Delete it, and repeat the command that wrote it.") from None
        raise KitError(
            f"{path} has format {version!r}, but this kit reads format {cls.FORMAT_VERSION}. Upgrade the kit."
        )


class Target(Checked):
    """What an encoder is scored on."""

    dataset: str
    unseen_only: bool = False  # only the classes of the run's own dataset that its stream stopped short of

    def __str__(self) -> str:
        return f"{self.dataset}, unseen classes" if self.unseen_only else self.dataset

    def file_in(self, folder: Path) -> Path:
        return folder / _EVALUATION_FILES.replace("*", portable_name(self.dataset) + "-unseen" * self.unseen_only)


class Protocol(Checked):
    """Scores compare only where all of this agrees."""

    target: Target
    classes: int
    train_images: int
    test_images: int
    mean: list[float]
    std: list[float]
    knn_k: int
    knn_temperature: float
    notes: list[str]  # how the target's files departed from the benchmark


class Probe(Checked):
    accuracy: float = Field(ge=0, le=100)
    inverse_penalty: float  # scikit-learn's C
    max_iterations: int
    converged: bool


class Evaluation(_Stored):
    """A finished run's encoder, scored on a whole dataset as one task."""

    run: str  # the result's `fingerprint`
    protocol: Protocol
    knn_accuracy: float = Field(ge=0, le=100)
    linear_probe: Probe | None
    environment: dict[str, str]

    def save(self, folder: Path) -> Path:
        return self._write(self.protocol.target.file_in(folder))


class Divergence(_Stored):
    """Stands in for a result, so that a mean over the surviving seeds never passes for a mean over all."""

    config: Config
    message: str

    def save(self, folder: Path) -> Path:
        return self._write(folder / DIVERGED_FILE)


@dataclass(frozen=True)
class Record:
    folder: Path
    config: Config
    result: Result | None  # None if the run diverged
    evaluations: list[Evaluation] = field(default_factory=list)


def fingerprint(result: Result) -> str:
    """Tells one training from another, and does not change when a later kit adds settings."""
    return _digest([result.accuracy_matrix, result.history])


def experiment(config: Config) -> str:
    """The same for runs that differ only in their seed, or in which CUDA card they had."""
    return _digest(comparable(config))


def comparable(config: Config) -> dict[str, Any]:
    settings = config.flat() | {"device": re.sub(r":\d+$", "", config.device)}
    return {key: value for key, value in settings.items() if key != "seed"}


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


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
        try:
            if FILE_NAME in files:
                result = Result.load(folder)
                records.append(Record(folder, result.config, result, _evaluations(folder, result, problems)))
            elif DIVERGED_FILE in files:
                records.append(Record(folder, Divergence.load(folder / DIVERGED_FILE).config, None))
        except KitError as error:
            problems.append(str(error))
    return records, problems


def _evaluations(folder: Path, result: Result, problems: list[str]) -> list[Evaluation]:
    found = []
    for path in sorted(folder.glob(_EVALUATION_FILES)):
        try:
            evaluation = Evaluation.load(path)
            if evaluation.run != fingerprint(result):
                raise KitError(f"{path} belongs to another run than the {FILE_NAME} beside it. Evaluate again.")
            found.append(evaluation)
        except KitError as error:
            problems.append(str(error))
    return found
