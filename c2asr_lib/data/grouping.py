"""Each task's classes and name, which are known before any image is read."""

from collections.abc import Sequence
from difflib import get_close_matches

import torch

from ..config import Config, read_groups
from ..errors import KitError
from ..support.given import Given
from ..support.hardware import generator
from ..support.text import printable, some_of
from .catalogue import Dataset, find_dataset
from .own.listing import composed

_SCENARIO_OF = {"task_groups": "class", "class_order_seed": "class", "task_order": "domain"}


def split_classes(config: Config) -> list[list[int]]:
    """Each task's classes."""
    for key, scenario in _SCENARIO_OF.items():
        if getattr(config, key) is not None and config.scenario != scenario:
            raise KitError(
                f"{key} cannot apply under scenario={config.scenario}. Leave it out, or set scenario={scenario}."
            )
    dataset = find_dataset(config)
    if config.scenario == "class":
        groups = _named_classes(config, dataset.class_names) if config.task_groups else _even_groups(config, dataset)
    elif config.scenario == "domain":
        groups = _domains_classes(config, dataset)
    else:
        groups = [list(range(len(dataset.class_names)))] * (config.tasks or dataset.tasks)
    if config.stop_after and config.stop_after > len(groups):
        raise KitError(f"stop_after={config.stop_after} is past the end of the stream. Choose 1 to {len(groups)}.")
    return groups[: config.stop_after]


def task_names(config: Config, dataset: Dataset) -> tuple[str, ...]:
    """Empty if the tasks have only their numbers."""
    names = list(dataset.domains) if config.scenario == "domain" else []
    if isinstance(config.dataset, Given) and names == [str(number + 1) for number in range(len(names))]:
        names = []  # a list's tasks have only their numbers
    if config.task_groups and config.task_groups.startswith("{"):  # groups without names are stored as a list
        names = [printable(name) for name in read_groups(config.task_groups)]
    return tuple(names[: config.stop_after])


def _even_groups(config: Config, dataset: Dataset) -> list[list[int]]:
    """Where the classes do not divide evenly, the first tasks get one more."""
    classes, tasks = len(dataset.class_names), config.tasks or dataset.tasks
    if tasks > classes // 2:
        raise KitError(
            f"tasks={tasks} is too many: a task needs two classes, so {config.dataset} allows 1 to {classes // 2}."
        )
    order = torch.arange(classes)
    if config.class_order_seed is not None:
        order = torch.randperm(classes, generator=generator("class order", config.class_order_seed))
    return [group.tolist() for group in order.tensor_split(tasks)]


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


def _domains_classes(config: Config, dataset: Dataset) -> list[list[int]]:
    if not dataset.domains:
        raise KitError(
            f"scenario=domain needs a dataset that names its tasks, and {config.dataset} names none. Give a folder "
            "with a folder for each task, or set scenario to class or data."
        )
    if config.tasks not in (None, len(dataset.domains)):
        raise KitError(
            f"tasks={config.tasks}, but under scenario=domain the dataset has {len(dataset.domains)}. Leave tasks out, "
            "and choose among them with task_order or stop_after."
        )
    return [list(classes) for classes in dataset.domains.values()]
