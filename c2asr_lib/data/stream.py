"""Cutting a dataset into a stream of tasks, and a task into batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import torch
from torch import Tensor

from ..config import Config, read_groups
from ..errors import KitError, notice
from ..support.hardware import generator
from ..support.text import counted, printable, some_of
from .batch import UNLABELLED, Batch, Spec, Splits
from .catalogue import Dataset, find_dataset, whole_dataset
from .own.listing import composed
from .sources.digits_fashion import displace

_EARLY_STOPPING_SHARE = 0.1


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

    def joined(self) -> "Stream":
        """All tasks in one stage: what multitask trains on."""
        return replace(self, stages=[Batch.cat(self.stages)])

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


def split_classes(config: Config) -> list[list[int]]:
    """Each task's classes. Where they do not divide evenly, the first tasks get one more."""
    dataset = find_dataset(config)
    classes, tasks = len(dataset.class_names), config.tasks or dataset.tasks
    if tasks > classes // 2 and not config.task_groups:
        raise KitError(
            f"tasks={tasks} is too many: a task needs two classes, so {config.dataset} allows 1 to {classes // 2}."
        )
    if config.stop_after and config.stop_after > tasks:
        raise KitError(f"stop_after={config.stop_after} is past the end of the stream. Choose 1 to {tasks}.")
    if config.task_groups:
        return _named_classes(config, dataset.class_names)[: config.stop_after]
    order = torch.arange(classes)
    if config.class_order_seed is not None:
        order = torch.randperm(classes, generator=generator("class order", config.class_order_seed))
    return [group.tolist() for group in order.tensor_split(tasks)][: config.stop_after]


def _named_classes(config: Config, names: Sequence[str]) -> list[list[int]]:
    groups = [[printable(composed(name)) for name in group] for group in read_groups(config.task_groups).values()]
    if config.tasks not in (None, len(groups)):
        raise KitError(f"tasks={config.tasks}, but task_groups names {len(groups)}. Leave tasks out.")
    if config.class_order_seed is not None:
        raise KitError("task_groups fixes the order of the classes, and class_order_seed shuffles it. Choose one.")
    labels, taken = {name: label for label, name in enumerate(names)}, set()
    for name in (name for group in groups for name in group):
        if name not in labels:
            hint = "".join(f" Did you mean {nearest!r}?" for nearest in get_close_matches(name, names, n=1))
            raise KitError(f"task_groups names {name!r}, which is not a class.{hint} There are {some_of(names, 20)}.")
        if name in taken:
            raise KitError(f"task_groups names {name!r} twice. A class belongs to one task.")
        taken.add(name)
    return [[labels[name] for name in group] for group in groups]


def load_stream(config: Config, data_dir: str | Path | None = None) -> Stream:
    """The run's stream. It does not depend on `config.seed`, so all trials meet the same images."""
    groups = tuple(map(tuple, split_classes(config)))
    dataset = find_dataset(config)
    train, test, notes = _read(config, dataset, data_dir)
    # Without validation tasks of its own, a dataset is tuned on held-out training images.
    hold_out = config.evaluate_on == "valid" and whole_dataset(config).validation is None

    tasks = []
    for index, classes in enumerate(groups):
        told = index if config.setting == "task_aware" else None
        rows = [_choose_rows(config, dataset, train, test, label, hold_out) for label in classes]
        trained, scored, stopping = (torch.cat(part).sort().values for part in zip(*rows, strict=True))
        tasks.append(
            Task(
                classes,
                train[trained].with_task(told),
                (train if hold_out else test)[scored].with_task(told),
                train[stopping].with_task(told) if config.patience else None,
            )
        )
    notes += _left_out(config, dataset, train)
    spec = Spec(train.image_shape, dataset.class_names, groups, dataset.mean, dataset.std)
    return Stream(spec, [task.train for task in tasks], tasks, notes)


def _left_out(config: Config, dataset: Dataset, train: Batch) -> tuple[str, ...]:
    """Notes on the classes and images that the run leaves out, which the user may not expect."""
    notes = []
    if config.task_groups:
        spare = len(dataset.class_names) - sum(map(len, read_groups(config.task_groups).values()))
        notes += [f"task_groups leaves out {counted(spare, 'class')}."] if spare else []
    if dataset.uneven and config.train_per_class and (train.labels.bincount() > config.train_per_class).any():
        notes.append(
            f"At most {config.train_per_class:,} images of a class are trained on; train_per_class=none uses all."
        )
    return tuple(notes)


def _read(config: Config, dataset: Dataset, data_dir: str | Path | None) -> Splits:
    if not dataset.uneven and config.test_fraction != Config.model_fields["test_fraction"].default:
        notice(f"{config.dataset} has its own test split, so test_fraction does not apply.")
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


def _choose_rows(
    config: Config, dataset: Dataset, train: Batch, test: Batch, label: int, hold_out: bool
) -> tuple[Tensor, ...]:
    """One class's rows to train on, to score, and to stop early by. Validation takes the far end of `train`."""
    rows = _shuffled_rows(train, label)
    if hold_out:
        spare = rows.flip(0)[: len(rows) // 2 if dataset.uneven else -1]
        if len(spare) == 0:
            raise KitError(
                f"The class {dataset.class_names[label]!r} has one training image, which leaves none to validate on. "
                "Add more, or leave the class out with task_groups."
            )
        scored = _first(spare, config, dataset, "valid_per_class")
        rows = rows[: -len(scored)]
    else:
        scored = _first(_shuffled_rows(test, label), config, dataset, "test_per_class")
    rows = _first(rows, config, dataset, "train_per_class")
    stopping = max(1, round(_EARLY_STOPPING_SHARE * len(rows))) if config.patience else 0
    if stopping == len(rows):
        raise KitError(
            f"Early stopping would hold out a class's only image, that of {dataset.class_names[label]!r}. "
            "Add images or raise train_per_class, or set patience=none."
        )
    return rows[stopping:], scored, rows[:stopping]


def _shuffled_rows(split: Batch, label: int) -> Tensor:
    rows = (split.labels == label).nonzero()[:, 0]
    if len(rows) == 0:
        raise KitError(f"The data files hold no image of class {label}. Get a whole copy, or lower stop_after.")
    return rows[torch.randperm(len(rows), generator=generator("subset", label))]


def _first(rows: Tensor, config: Config, dataset: Dataset, key: str) -> Tensor:
    wanted = getattr(config, key)
    if wanted is not None and wanted > len(rows) and not dataset.uneven:
        raise KitError(f"{key}={wanted} is more than {config.dataset} has for this. Choose 1 to {len(rows)}.")
    return rows[:wanted]
