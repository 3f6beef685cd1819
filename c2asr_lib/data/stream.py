"""Cutting a dataset into a stream of tasks."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..config import Config
from ..errors import KitError, look_up
from ..hardware import generator
from .batch import Batch, Spec
from .datasets import DATASETS
from .embedded import displace


@dataclass(frozen=True)
class Task:
    classes: tuple[int, ...]
    train: Batch  # trained on, and the kNN bank
    test: Batch  # what is scored: test images, or validation images under `evaluate_on="valid"`


@dataclass(frozen=True)
class Stream:
    spec: Spec
    stages: list[Batch]  # what is trained on, in order
    tasks: list[Task]  # what is scored

    def joined(self) -> "Stream":
        """All tasks in one stage: what multitask trains on."""
        return replace(self, stages=[Batch.cat(self.stages)])

    def seen_after(self, stage: int) -> list[Task]:
        return self.tasks if stage == len(self.stages) - 1 else self.tasks[: stage + 1]


def split_classes(config: Config) -> list[list[int]]:
    """Each task's classes. Where they do not divide evenly, the first tasks get one more."""
    dataset = look_up("dataset", config.dataset, DATASETS)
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
    groups = split_classes(config)
    dataset = DATASETS[config.dataset]
    if config.displacement and not dataset.displaceable:
        raise KitError(f"displacement={config.displacement} cannot apply to {config.dataset}. Set it to 0.")
    if data_dir == "":
        raise KitError("The data folder's name is empty. Give a folder, or leave --data-dir out.")
    train, test = dataset.read(None if data_dir is None else Path(data_dir).expanduser())
    if config.displacement:
        train, test = (
            replace(split, images=displace(split.images, config.displacement, generator("displace", name)))
            for name, split in (("train", train), ("test", test))
        )

    tasks = []
    for index, classes in enumerate(groups):
        bank_rows, scored_rows = zip(*(_choose_rows(config, train, test, label) for label in classes), strict=True)
        scored = train if config.evaluate_on == "valid" else test
        tasks.append(Task(tuple(classes), _gather(train, bank_rows, index), _gather(scored, scored_rows, index)))
    spec = Spec(tuple(train.images.shape[1:]), dataset.class_names, len(tasks), dataset.mean, dataset.std)
    return Stream(spec, [task.train for task in tasks], tasks)


def _choose_rows(config: Config, train: Batch, test: Batch, label: int) -> tuple[Tensor, Tensor]:
    """One class's rows to train on and to score. Validation takes the far end of the training images."""
    rows = _shuffled_rows(train, label)
    if config.evaluate_on == "valid":
        held_out = _first(rows.flip(0)[:-1], config, "valid_per_class")
        return _first(rows[: -len(held_out)], config, "train_per_class"), held_out
    return _first(rows, config, "train_per_class"), _first(_shuffled_rows(test, label), config, "test_per_class")


def _shuffled_rows(split: Batch, label: int) -> Tensor:
    rows = (split.labels == label).nonzero()[:, 0]
    if len(rows) == 0:
        raise KitError(f"The data files hold no image of class {label}. Replace them with a fresh copy.")
    return rows[torch.randperm(len(rows), generator=generator("subset", label))]


def _first(rows: Tensor, config: Config, key: str) -> Tensor:
    wanted = getattr(config, key)
    if wanted is not None and wanted > len(rows):
        raise KitError(f"{key}={wanted} is more than {config.dataset} has for this. Choose 1 to {len(rows)}.")
    return rows[:wanted]


def _gather(split: Batch, rows: tuple[Tensor, ...], task: int) -> Batch:
    chosen = split[torch.cat(rows).sort().values]
    return replace(chosen, task=torch.full_like(chosen.labels, task))
