"""What a run's folder can hold beside its result, and finding every run below a folder.

docs/reproducing.md describes the files.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from ..config import PROTOCOL, Checked, Config
from ..errors import KitError
from ..evaluation.probe import Probe
from ..support.files import portable_name, write_atomically
from .result import FILE_NAME, Result

DIVERGED_FILE = "diverged.json"
PLANNED_FILE = "planned.json"
FAILED_FILE = "failed.json"
_EVALUATION_FILES = "evaluation-*.json"

Gap = Literal["diverged", "failed", "unfinished"]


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


class TransferProtocol(Checked):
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


class Evaluation(_Stored):
    """A finished run's encoder, scored on a whole dataset as one task."""

    run: str  # the result's `fingerprint`
    protocol: TransferProtocol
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


class RunRequest(_Stored):
    """Written before a sweep starts any run, so that one that never finishes is missed."""

    config: Config
    threads: int = Field(ge=1)
    slurm_job: str | None = None

    def save(self, folder: Path) -> Path:
        return self._write(folder / PLANNED_FILE)


class Failure(_Stored):
    """Why a sweep's last try at a run ended without a result."""

    message: str
    log: str

    def save(self, folder: Path) -> Path:
        return self._write(folder / FAILED_FILE)


@dataclass(frozen=True)
class Record:
    folder: Path
    config: Config
    result: Result | None
    evaluations: list[Evaluation] = field(default_factory=list)
    gap: Gap | None = None  # why there is no result


def fingerprint(result: Result) -> str:
    """Tells one training from another, and does not change when a later kit adds settings."""
    return _digest([result.accuracy_matrix, result.history], sort_keys=True)


def experiment(config: Config) -> str:
    """The same for runs that differ only in their seed, or in which CUDA card they had."""
    return settings_digest(comparable(config))


def settings_digest(settings: Mapping[str, Any]) -> str:
    """The order of the keys does not count. The order within a value does, since it can be the order of tasks."""
    return _digest(sorted(settings.items()), sort_keys=False)


def stream_key(config: Config) -> str:
    """The same for runs that read the same images."""
    return settings_digest({key: getattr(config, key) for key in (*PROTOCOL, "patience")})


def comparable(config: Config) -> dict[str, Any]:
    settings = config.flat() | {"device": re.sub(r":\d+$", "", config.device)}
    return {key: value for key, value in settings.items() if key != "seed"}


def _digest(content: object, *, sort_keys: bool) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=sort_keys).encode()).hexdigest()[:16]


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
    for path in sorted(folder.glob(_EVALUATION_FILES)):
        try:
            evaluation = Evaluation.load(path)
            if evaluation.run != fingerprint(result):
                raise KitError(f"{path} belongs to another run than the {FILE_NAME} beside it. Evaluate again.")
            found.append(evaluation)
        except KitError as error:
            problems.append(str(error))
    return found
