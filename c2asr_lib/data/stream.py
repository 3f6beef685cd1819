"""Cutting a dataset into a stream of tasks, and a task into batches."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..config import Config
from ..errors import KitError, look_up
from ..hardware import generator
from .batch import UNLABELLED, Batch, Spec, Splits
from .datasets import DATASETS, find_dataset
from .embedded import displace

_EARLY_STOPPING_SHARE = 0.1


@dataclass(frozen=True)
class Task:
    classes: tuple[int, ...]
    train: Batch  # trained on, and the kNN bank
    test: Batch  # what is scored: test images, or validation images under `evaluate_on="valid"`
    valid: Batch | None = None  # held out of `train` for early stopping, if `patience` is set


@dataclass(frozen=True)
class Stream:
    spec: Spec
    stages: list[Batch]  # what is trained on, in order
    tasks: list[Task]  # what is scored
    notes: tuple[str, ...] = ()  # how the data files depart from the benchmark

    def joined(self) -> "Stream":
        """All tasks in one stage: what multitask trains on."""
        return replace(self, stages=[Batch.cat(self.stages)])

    def seen_after(self, stage: int) -> list[Task]:
        return self.tasks if stage == len(self.stages) - 1 else self.tasks[: stage + 1]

    def held_out_in(self, stage: int) -> list[Task]:
        """The stage's own tasks, with their early-stopping images in place of their test images."""
        return [replace(task, test=task.valid) for task in self.seen_after(stage)[stage:] if task.valid is not None]

    def withhold_labels(self, config: Config) -> "Stream":
        """Toss one coin per batch of the first epoch. The tosses depend on the trial, and not on the method."""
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


def split_classes(config: Config) -> list[list[int]]:
    """Each task's classes. Where they do not divide evenly, the first tasks get one more."""
    dataset = find_dataset(config)
    classes, tasks = len(dataset.class_names), config.tasks or dataset.tasks
    if tasks > classes // 2:
        raise KitError(
            f"tasks={tasks} is too many: a task needs two classes, so {config.dataset} allows 1 to {classes // 2}."
        )
    if config.stop_after and config.stop_after > tasks:
        raise KitError(f"stop_after={config.stop_after} is past the end of the stream. Choose 1 to {tasks}.")
    order = torch.arange(classes)
    if config.class_order_seed is not None:
        order = torch.randperm(classes, generator=generator("class order", config.class_order_seed))
    return [group.tolist() for group in order.tensor_split(tasks)][: config.stop_after]


def load_stream(config: Config, data_dir: str | Path | None = None) -> Stream:
    """The run's stream. It does not depend on `config.seed`, so all trials meet the same images."""
    groups = tuple(map(tuple, split_classes(config)))
    dataset = find_dataset(config)
    train, test, notes = _read(config, data_dir)
    # Without validation tasks of its own, a dataset is tuned on held-out training images.
    hold_out = config.evaluate_on == "valid" and look_up("dataset", config.dataset, DATASETS).validation is None

    tasks = []
    for index, classes in enumerate(groups):
        told = index if config.setting == "task_aware" else None
        rows = [_choose_rows(config, train, test, label, hold_out) for label in classes]
        trained, scored, stopping = (torch.cat(part).sort().values for part in zip(*rows, strict=True))
        tasks.append(
            Task(
                classes,
                train[trained].with_task(told),
                (train if hold_out else test)[scored].with_task(told),
                train[stopping].with_task(told) if config.patience else None,
            )
        )
    spec = Spec(train.image_shape, dataset.class_names, groups, dataset.mean, dataset.std)
    return Stream(spec, [task.train for task in tasks], tasks, notes)


def _read(config: Config, data_dir: str | Path | None) -> Splits:
    dataset = find_dataset(config)
    if config.displacement and not dataset.displaceable:
        raise KitError(f"displacement={config.displacement} cannot apply to {config.dataset}. Set it to 0.")
    if data_dir == "":
        raise KitError("The data folder's name is empty. Give a folder, or leave --data-dir out.")
    splits = dataset.read(None if data_dir is None else Path(data_dir).expanduser())
    if not config.displacement:
        return splits
    train, test = (
        Batch(displace(split.images, config.displacement, generator("displace", name)), split.labels)
        for name, split in (("train", splits.train), ("test", splits.test))
    )
    return Splits(train, test, splits.notes)


def _choose_rows(config: Config, train: Batch, test: Batch, label: int, hold_out: bool) -> tuple[Tensor, ...]:
    """One class's rows to train on, to score, and to stop early by. Validation takes the far end of `train`."""
    rows = _shuffled_rows(train, label)
    if hold_out:
        scored = _first(rows.flip(0)[:-1], config, "valid_per_class")
        rows = rows[: -len(scored)]
    else:
        scored = _first(_shuffled_rows(test, label), config, "test_per_class")
    rows = _first(rows, config, "train_per_class")
    stopping = max(1, round(_EARLY_STOPPING_SHARE * len(rows))) if config.patience else 0
    if stopping == len(rows):
        raise KitError("Early stopping would hold out a class's only image. Raise train_per_class, or drop patience.")
    return rows[stopping:], scored, rows[:stopping]


def _shuffled_rows(split: Batch, label: int) -> Tensor:
    rows = (split.labels == label).nonzero()[:, 0]
    if len(rows) == 0:
        raise KitError(f"The data files hold no image of class {label}. Get a whole copy, or lower stop_after.")
    return rows[torch.randperm(len(rows), generator=generator("subset", label))]


def _first(rows: Tensor, config: Config, key: str) -> Tensor:
    wanted = getattr(config, key)
    if wanted is not None and wanted > len(rows):
        raise KitError(f"{key}={wanted} is more than {config.dataset} has for this. Choose 1 to {len(rows)}.")
    return rows[:wanted]
