"""A run's losses, diagnostics and accuracies as TensorBoard curves. TensorBoard is imported only when they are."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from ..errors import notice
from .loop import Event, StepCounter

CURVES_FOLDER = "tensorboard"

_FILES = "events.out.tfevents.*.c2asr"
_POINTS = 2000  # the most in a curve of per-step values


def erase_curves(folder: Path) -> None:
    for path in (folder / CURVES_FOLDER).glob(_FILES):
        path.unlink()


class Curves:
    """Each sitting adds a file. A resumed run repeats the steps since its last save, but not their points."""

    def __init__(self, folder: Path, counter: StepCounter) -> None:
        from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

        self._counter, self._stride = counter, math.ceil(counter.total / _POINTS)
        self._latest: dict[str, int] = {}  # the last step of each curve
        for path in sorted((folder / CURVES_FOLDER).glob(_FILES)):
            for event in LegacyEventFileLoader(str(path)).Load():
                self._latest |= {value.tag: event.step for value in event.summary.value}
        self._path: Path | None = folder / CURVES_FOLDER / _FILES.replace("*", str(time.time_ns()))
        self._write(file_version="brain.Event:2")

    def update(self, event: Event) -> None:
        loop_state, step = event.loop_state, self._counter.done(event.loop_state)
        if event.kind == "step" and step % self._stride == 0:
            self._add(step, {f"train/{name}": value.item() for name, value in event.terms.items()})
        elif event.kind == "epoch":
            self._add(step, {"accuracy/held_out": loop_state.history[-1].get("held_out_accuracy")})
        elif event.kind == "scored":
            seen = [score for score in loop_state.matrix[-1] if score is not None]
            scores = {f"accuracy/task_{task}": score for task, score in enumerate(seen, start=1)}
            summaries = {"accuracy/mean": fmean(seen), "accuracy/all_classes": loop_state.all_classes}
            self._add(step, {**scores, **summaries, "spread": event.spread})

    def _add(self, step: int, values: Mapping[str, float | None]) -> None:
        new = {tag: value for tag, value in values.items() if value is not None and step > self._latest.get(tag, 0)}
        if new:
            points = [{"tag": tag, "simple_value": float(value)} for tag, value in new.items()]
            self._write(step=step, summary={"value": points})

    def _write(self, **content: Any) -> None:
        """At once, where SummaryWriter's thread would lose points to a kill and print a traceback on a full disk."""
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        if self._path is None:
            return
        try:
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(event_pb2.Event(wall_time=time.time(), **content).SerializeToString())
        except OSError as error:
            notice(f"Cannot write to {self._path.parent}: {error.strerror}. The run goes on without curves.")
            self._path = None
