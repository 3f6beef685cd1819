"""What a run measured, and its stored form. docs/result-format.md describes the file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from . import metrics
from .config import Config
from .errors import KitError
from .files import write_atomically

FORMAT_VERSION = 1
FILE_NAME = "result.json"
CONTROLS = {"random_encoder": "untrained encoder", "pixels": "raw pixels"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """Accuracies are kNN scores in percent. Whatever is undefined is None."""

    config: Config
    accuracy_matrix: list[list[float | None]]  # row i is after stage i; None where a task is still unseen
    all_class_accuracy: float  # one vote over every class, with the task unknown
    baselines: dict[str, float]  # the controls' `accuracy`
    all_class_baselines: dict[str, float]
    knn_k_used: list[int]  # per task
    updates: list[int]  # optimiser steps per stage
    history: list[dict[str, float]]  # per epoch: its stage, and the mean of each term and diagnostic
    train_seconds: float
    environment: dict[str, Any]
    learner: Any = field(default=None, compare=False)  # the trained Learner; not stored

    @property
    def accuracy(self) -> float | None:
        return metrics.accuracy(self.accuracy_matrix)

    @property
    def forgetting(self) -> float | None:
        return metrics.forgetting(self.accuracy_matrix)

    @property
    def fm(self) -> float | None:
        return metrics.fm(self.accuracy_matrix)

    @property
    def learning_accuracy(self) -> float | None:
        return metrics.learning_accuracy(self.accuracy_matrix)

    def __repr__(self) -> str:
        return (
            f"<Result {self.config.method}: accuracy {show(self.accuracy)}, forgetting {show(self.forgetting)}, "
            f"all classes {show(self.all_class_accuracy)}>"
        )

    def to_json(self) -> str:
        summaries = ("accuracy", "forgetting", "fm", "learning_accuracy")
        content = {"format_version": FORMAT_VERSION, "config": self.config.model_dump(mode="json")}
        content |= {name: getattr(self, name) for name in (*summaries, *_MEASURED)}
        # One line per key: small enough to keep in git, and still easy to read.
        lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def save(self, folder: str | Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_atomically(Path(folder) / FILE_NAME, self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Result":
        """Read a result file, or the `result.json` in a folder."""
        path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        try:
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            version = content["format_version"]
            if version == FORMAT_VERSION:
                result = cls(config=Config.parse(content["config"]), **{name: content[name] for name in _MEASURED})
                metrics.accuracy(result.accuracy_matrix)
                return result
        except OSError as error:
            raise KitError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise KitError(f"{path} is damaged or is not a result ({error!r}). Move it away and run again.") from None
        raise KitError(f"{path} has format {version!r}, but this kit reads format {FORMAT_VERSION}. Upgrade the kit.")


_MEASURED = tuple(f.name for f in fields(Result) if f.name not in ("config", "learner"))


def show(percent: float | None) -> str:
    return "–" if percent is None else f"{percent:.1f}"


def summary_table(results: Sequence[Result]) -> str:
    """Runs of one trial, above that trial's two controls, as aligned text."""
    rows = [(r.config.method, r.accuracy, r.forgetting, r.all_class_accuracy) for r in results]
    first = results[0]
    rows += [(label, first.baselines[key], None, first.all_class_baselines[key]) for key, label in CONTROLS.items()]
    lines = [("kNN, in percent", "accuracy", "forgetting", "all classes")]
    lines += [(name, show(accuracy), show(drop), show(pooled)) for name, accuracy, drop, pooled in rows]
    return "\n".join(f"{name:<20}" + "".join(f"{cell:>13}" for cell in cells) for name, *cells in lines)
