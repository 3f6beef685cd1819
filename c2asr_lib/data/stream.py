"""A stream of tasks, and cutting a task into batches."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..config import Config
from ..support.hardware import generator
from .batch import UNLABELLED, Batch, Spec


@dataclass(frozen=True)
class Task:
    classes: tuple[int, ...]
    train: Batch  # what is trained on; some or all of it may be unlabelled
    test: Batch  # what is scored: test images, or validation images under `evaluate_on="valid"`
    valid: Batch | None = None  # held out of `train` for early stopping, if `patience` is set
    labelled: Batch | None = None  # the training images that have labels, if any of `train` has none

    @property
    def bank(self) -> Batch:
        """The images that vote in kNN."""
        return self.train if self.labelled is None else self.labelled

    @property
    def is_scored(self) -> bool:
        return len(self.test) > 0


@dataclass(frozen=True)
class Stream:
    spec: Spec
    stages: list[Batch]  # what is trained on, in order
    tasks: list[Task]  # what is scored
    notes: tuple[str, ...] = ()  # how the data files depart from the benchmark
    learned: int = 0  # the first so many stages were trained by the run that this one extends

    def joined(self) -> "Stream":
        """All tasks in one stage: what multitask trains on."""
        return replace(self, stages=[Batch.cat(self.stages)])

    def shaped_like(self, like: Spec) -> "Stream":
        """With another stream's image shape and normalisation. Each stage must still be one task."""

        def shaped(task: Task) -> Task:
            parts = {name: part for name, part in vars(task).items() if isinstance(part, Batch)}
            changed: dict[str, Any] = {name: part.with_image_shape(like.image_shape) for name, part in parts.items()}
            return replace(task, **changed)

        tasks, pixel_range = list(map(shaped, self.tasks)), self.spec.pixel_range or like.pixel_range
        spec = replace(self.spec, image_shape=like.image_shape, mean=like.mean, std=like.std, pixel_range=pixel_range)
        return replace(self, spec=spec, stages=[task.train for task in tasks], tasks=tasks)

    def seen_after(self, stage: int) -> list[Task]:
        return self.tasks if stage == len(self.stages) - 1 else self.tasks[: stage + 1]

    def held_out_in(self, stage: int) -> list[Task]:
        """The stage's own tasks, with their early-stopping images in place of their test images."""
        return [replace(task, test=task.valid) for task in self.seen_after(stage)[stage:] if task.valid is not None]

    def withhold_labels(self, config: Config) -> "Stream":
        """Each batch of the first epoch keeps its labels by chance. The draws depend on the seed, not on the method."""
        stages = []
        for stage, data in enumerate(self.stages):
            labels, coins = torch.full_like(data.labels, UNLABELLED), generator(config.seed, "labelled", stage)
            for rows in batch_rows(len(data), config, stage, epoch=0):
                if torch.rand((), generator=coins) < config.labelled_fraction:
                    labels[rows] = data.labels[rows]
            stages.append(data.with_labels(labels))
        return replace(self, stages=stages)


def batches_per_epoch(images: int, batch_size: int) -> int:
    """The short last batch is kept, unless it is a single image, which BatchNorm cannot handle."""
    return images // batch_size + (images % batch_size > 1)


def batch_rows(images: int, config: Config, stage: int, epoch: int) -> tuple[Tensor, ...]:
    """The rows of each batch of one epoch."""
    order = torch.randperm(images, generator=generator(config.seed, "order", stage, epoch))
    return order.split(config.batch_size)[: batches_per_epoch(images, config.batch_size)]
