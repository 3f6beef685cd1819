"""An unfinished run's stored form, and when it is written. docs/result-format.md describes the file."""

import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch

from ..errors import KitError
from ..support.files import atomic_file, cannot_save

FORMAT_VERSION = 1
CHECKPOINT_FILE = "checkpoint.pt"

_SAVE_EVERY = 60.0
_WORK_PER_SAVE = 20  # by default, a slow disk or a large state costs at most a twentieth of the time


@dataclass
class LoopState:
    """Where a run stands, and all that it has measured on the way."""

    stage: int = 0
    phase: Literal["begin", "train", "end", "score"] = "begin"  # what comes next
    epoch: int = 0
    step: int = 0  # taken in this stage
    values: dict[str, list[float]] = field(default_factory=dict)  # of each of this epoch's steps
    history: list[dict[str, float]] = field(default_factory=list)
    updates: list[int] = field(default_factory=list)
    matrix: list[list[float | None]] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)
    diagnostics: list[dict[str, float]] = field(default_factory=list)
    all_classes: float | None = None
    baselines: dict[str, float] = field(default_factory=dict)
    all_class_baselines: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    # (hook, stage, epoch) of each call that gave the learner a new part, and so is repeated to rebuild it
    building_calls: list[tuple[str, int, int]] = field(default_factory=list)
    earlier_environments: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Checkpoint:
    """The first of a run holds only its settings, so that the folder is known to be that run's."""

    settings: dict[str, Any]
    environment: dict[str, Any] = field(default_factory=dict)
    loop_state: LoopState = field(default_factory=LoopState)
    state: dict[str, Any] | None = None  # a `state.Capture`'s content
    random_state: torch.Tensor | None = None

    def save(self, folder: Path) -> None:
        """Tensors go straight to the file, one at a time."""
        content = {"format_version": FORMAT_VERSION, **vars(self)}
        content["journal"] = vars(content.pop("loop_state"))
        path, had_checksums = folder / CHECKPOINT_FILE, torch.serialization.get_crc32_options()
        torch.serialization.set_crc32_options(True)
        try:
            with atomic_file(path) as file:
                try:
                    torch.save(content, file)
                except RuntimeError as error:  # torch's writer, as it closes, hides why it had to stop
                    raise error.__context__ or error from None
        except OSError as error:
            raise cannot_save(path, error) from None
        finally:
            torch.serialization.set_crc32_options(had_checksums)

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint | None":
        """With every tensor on the CPU. None if the folder has no checkpoint."""
        path = folder / CHECKPOINT_FILE
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise KitError(
                f"Cannot read {path}: {error.strerror}. Make it readable, or choose another folder."
            ) from None
        try:
            with file:
                _verify(zipfile.ZipFile(file))
                file.seek(0)
                content = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
            version = content.pop("format_version")
            if version == FORMAT_VERSION:
                return cls(loop_state=LoopState(**content.pop("journal")), **content)
        except MemoryError:
            raise
        except Exception as error:  # a damaged file can raise nearly anything
            raise KitError(
                f"{path} is damaged or is not one of this kit's checkpoints ({type(error).__name__}). "
                "Restore it from a copy, or delete it to start the run again."
            ) from None
        raise KitError(f"{path} has format {version!r}, but this kit reads format {FORMAT_VERSION}. Upgrade the kit.")


def _verify(archive: zipfile.ZipFile) -> None:
    """torch.load skips the checksums, and leaves a tensor unread if a flipped bit marks its entry as a folder."""
    if archive.testzip() or any(entry.external_attr & 0x10 for entry in archive.infolist()):
        raise zipfile.BadZipFile


class CheckpointWriter:
    """What the runner needs of a run's folder: the checkpoint to start from, and when and where to save the next."""

    def __init__(self, folder: Path, start: Checkpoint, every: float | None, stop: Callable[[], object] | None) -> None:
        self.folder, self.start, self._every = folder, start, every
        self.is_asked_to_stop = stop or (lambda: False)
        self._wind(0.0)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, checkpoint: Checkpoint) -> None:
        started = time.monotonic()
        checkpoint.save(self.folder)
        self._wind(time.monotonic() - started)

    def _wind(self, cost: float) -> None:
        every = max(_SAVE_EVERY, _WORK_PER_SAVE * cost) if self._every is None else self._every
        self._due = time.monotonic() + every


def parse_interval(seconds: float | str | None) -> float | None:
    if seconds is None:
        return None
    try:
        value = math.nan if isinstance(seconds, bool) else float(seconds)
    except (TypeError, ValueError):
        value = math.nan
    if not value >= 0:
        raise KitError(f"Cannot save every {seconds!r} seconds. Give a number such as 300, or 0 for every step.")
    return value
