"""The only loop over tasks, epochs and batches. It holds no optimiser and prints nothing."""

import math
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import torch

from . import __version__, scoring
from .config import Config
from .data import Batch, Spec, Stream, Task, batch_rows, batches_per_epoch
from .early_stopping import EarlyStopping
from .errors import Diverged
from .hardware import find_device, private_randomness, reseed
from .learner import Learner, Terms
from .results import Result


@dataclass(frozen=True)
class Event:
    """The run has just finished one step, one stage's steps, or a whole stage with its scoring."""

    kind: Literal["step", "trained", "scored"]
    stage: int
    learner: Learner
    spread: float | None = None  # of the projections, once scored


Listener = Callable[[Event], None]


def planned_batches(config: Config, stream: Stream) -> int:
    return config.epochs * sum(batches_per_epoch(len(stage), config.batch_size) for stage in stream.stages)


def build_learner(method: type[Learner], config: Config, spec: Spec) -> Learner:
    """With the trial's initial weights."""
    device = find_device(config.device)
    with private_randomness(device):
        reseed(device, config.seed, "build")
        return method(config, spec)


def train(method: type[Learner], config: Config, stream: Stream, listener: Listener) -> Result:
    """Train through the stream, scoring after each stage.

    The random state is reset for every phase and every step. So whatever else a method draws, all methods
    of a trial meet the same batches and the same views of them.
    """
    device = find_device(config.device)
    matrix: list[list[float | None]] = []
    history: list[dict[str, float]] = []
    updates: list[int] = []
    spreads: list[float] = []
    seconds = 0.0
    with private_randomness(device), torch.enable_grad():
        learner = build_learner(method, config, stream.spec)
        for stage, data in enumerate(stream.stages):
            reseed(device, config.seed, "begin", stage)
            learner.begin_task(stage)
            learner.adopt_new_modules()
            if stage == 0:
                controls = scoring.controls(learner, stream.tasks)

            started = time.perf_counter()
            data = data.to(device)
            history += _train_stage(learner, stage, data, stream.held_out_in(stage), listener)
            updates.append(learner.updates - sum(updates))
            listener(Event("trained", stage, learner))
            reseed(device, config.seed, "end", stage)
            learner.end_task(stage, data)
            seconds += time.perf_counter() - started

            last = stage == len(stream.stages) - 1
            row, all_classes = scoring.scores(learner, stream.seen_after(stage), with_all_classes=last)
            matrix.append([*row, *[None] * (len(stream.tasks) - len(row))])
            spread = scoring.output_spread(learner, data)
            spreads += [] if spread is None else [spread]
            listener(Event("scored", stage, learner, spread))

    banks = [len(task.train) for task in stream.tasks]
    return Result(
        config=config,
        accuracy_matrix=matrix,
        all_class_accuracy=all_classes,
        baselines={name: fmean(control.per_task) for name, control in controls.items()},
        all_class_baselines={name: control.all_classes for name, control in controls.items()},
        knn_k_used=[min(config.knn_k, size if config.setting == "task_aware" else sum(banks)) for size in banks],
        updates=updates,
        history=history,
        train_seconds=round(seconds, 2),
        environment=_describe_environment(learner),
        spread=spreads or None,
        collapsed=min(spreads) < scoring.COLLAPSED_BELOW if spreads else None,
        notes=list(stream.notes),
        learner=learner.eval(),
    )


def _train_stage(
    learner: Learner, stage: int, data: Batch, held_out: list[Task], listener: Listener
) -> list[dict[str, float]]:
    """Returns one entry of history per epoch."""
    config = learner.config
    per_epoch = batches_per_epoch(len(data), config.batch_size)
    last_step = max(1, config.epochs * per_epoch - 1)
    stopping = EarlyStopping(learner, config.patience) if config.patience else None
    history = []
    learner.train()
    for epoch in range(config.epochs):
        reseed(learner.device, config.seed, "epoch", stage, epoch)
        learner.begin_epoch(epoch, data)
        records = []
        for step, rows in enumerate(batch_rows(len(data), config, stage, epoch), start=epoch * per_epoch):
            reseed(learner.device, config.seed, "step", stage, step)
            terms = learner.observe(data[rows.to(learner.device)], step / last_step)
            records.append({name: value.detach() for name, value in terms.items()})
            listener(Event("step", stage, learner))
        history.append({"stage": stage, "epoch": epoch} | _epoch_means(records, stage, epoch * per_epoch))
        if stopping:
            accuracy = history[-1]["held_out_accuracy"] = fmean(scoring.scores(learner, held_out)[0])
            if stopping.is_over(accuracy):
                break
    if stopping:
        stopping.restore_best()
    return history


def _epoch_means(records: list[Terms], stage: int, first_step: int) -> dict[str, float]:
    """Values are read once an epoch, not once a step, because reading one makes a GPU wait."""
    values: dict[str, list[float]] = {}
    for step, record in enumerate(records, start=first_step + 1):
        for name, tensor in record.items():
            value = tensor.item()
            if not math.isfinite(value):
                raise Diverged(
                    f"Training diverged: {name!r} was {value} at step {step} of task {stage + 1}. "
                    "Lower lr or the method's loss weight."
                )
            values.setdefault(name, []).append(value)
    return {name: float(f"{fmean(series):.5g}") for name, series in values.items()}


def _describe_environment(learner: Learner) -> dict[str, Any]:
    return {
        "c2asr": __version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "machine": platform.machine(),
        "device": str(learner.device),
        "precision": learner.precision,
        "threads": torch.get_num_threads(),
    }
