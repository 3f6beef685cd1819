"""The only loop over tasks, epochs and batches. It holds no optimiser and prints nothing."""

import math
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import torch
from torch import Tensor

from . import __version__
from .config import Config
from .data import Batch, Stream
from .errors import KitError
from .evaluate import Scores, knn_scores
from .hardware import find_device, generator, private_randomness, reseed
from .learner import Learner, Terms
from .models import evaluating
from .results import Result


@dataclass(frozen=True)
class Event:
    """The run has just finished one step, one stage's steps, or a whole stage with its scoring."""

    kind: Literal["step", "trained", "scored"]
    stage: int
    learner: Learner


Listener = Callable[[Event], None]


def steps_per_epoch(images: int, batch_size: int) -> int:
    """The short last batch is kept, unless it is a single image, which BatchNorm cannot handle."""
    return images // batch_size + (images % batch_size > 1)


def planned_updates(config: Config, stream: Stream) -> list[int]:
    return [config.epochs * steps_per_epoch(len(stage), config.batch_size) for stage in stream.stages]


def train(method: type[Learner], config: Config, stream: Stream, listener: Listener) -> Result:
    """Train through the stream, scoring after each stage.

    The random state is reset for every phase and every step. So whatever else a method draws, all methods
    of a trial meet the same batches and the same views of them.
    """
    device = find_device(config.device)
    matrix: list[list[float | None]] = []
    history: list[dict[str, float]] = []
    updates, seconds = [], 0.0
    with private_randomness(device), torch.enable_grad():
        reseed(device, config.seed, "build")
        learner = method(config, stream.spec)
        for stage, data in enumerate(stream.stages):
            reseed(device, config.seed, "begin", stage)
            learner.begin_task(stage)
            learner.adopt_new_modules()
            if stage == 0:
                controls = _score_controls(learner, stream)

            started = time.perf_counter()
            data = data.to(device)
            updates.append(_train_stage(learner, stage, data, history, listener))
            listener(Event("trained", stage, learner))
            reseed(device, config.seed, "end", stage)
            learner.end_task(stage, data)
            seconds += time.perf_counter() - started

            with evaluating(learner):
                scores = knn_scores(learner.features, stream.seen_after(stage), config)
            matrix.append([*scores.per_task, *[None] * (len(stream.tasks) - len(scores.per_task))])
            listener(Event("scored", stage, learner))

    return Result(
        config=config,
        accuracy_matrix=matrix,
        all_class_accuracy=scores.all_classes,
        baselines={name: fmean(control.per_task) for name, control in controls.items()},
        all_class_baselines={name: control.all_classes for name, control in controls.items()},
        knn_k_used=[min(config.knn_k, len(task.train)) for task in stream.tasks],
        updates=updates,
        history=history,
        train_seconds=round(seconds, 2),
        environment=_describe_environment(learner),
        learner=learner.eval(),
    )


def _train_stage(learner: Learner, stage: int, data: Batch, history: list[dict[str, float]], listener: Listener) -> int:
    config = learner.config
    per_epoch = steps_per_epoch(len(data), config.batch_size)
    last_step = max(1, config.epochs * per_epoch - 1)
    learner.train()
    step = 0
    for epoch in range(config.epochs):
        order = torch.randperm(len(data), generator=generator(config.seed, "order", stage, epoch))
        records = []
        for rows in order.to(learner.device).split(config.batch_size)[:per_epoch]:
            reseed(learner.device, config.seed, "step", stage, step)
            terms = learner.observe(data[rows], step / last_step)
            records.append({name: value.detach() for name, value in terms.items()})
            step += 1
            listener(Event("step", stage, learner))
        history.append({"stage": stage, "epoch": epoch} | _epoch_means(records, stage, step - per_epoch))
    return step


def _epoch_means(records: list[Terms], stage: int, first_step: int) -> dict[str, float]:
    """Values are read once an epoch, not once a step, because reading one makes a GPU wait."""
    values: dict[str, list[float]] = {}
    for step, record in enumerate(records, start=first_step + 1):
        for name, tensor in record.items():
            value = tensor.item()
            if not math.isfinite(value):
                raise KitError(
                    f"Training diverged: {name!r} was {value} at step {step} of task {stage + 1}. "
                    "Lower lr or the method's loss weight."
                )
            values.setdefault(name, []).append(value)
    return {name: float(f"{fmean(series):.5g}") for name, series in values.items()}


def _score_controls(learner: Learner, stream: Stream) -> dict[str, Scores]:
    """What kNN achieves with no learning: on this trial's initial weights, and on the encoder's input."""

    def pixels(batch: Batch) -> Tensor:
        return learner.objective.augment.plain(batch.images).flatten(1)

    with evaluating(learner):
        return {
            "random_encoder": knn_scores(learner.features, stream.tasks, learner.config),
            "pixels": knn_scores(pixels, stream.tasks, learner.config),
        }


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
