"""The datasets that the kit knows by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import cifar, embedded
from .batch import Batch


@dataclass(frozen=True)
class Dataset:
    read: Callable[[Path | None], tuple[Batch, Batch]]  # a data folder in; the train and test splits out
    class_names: tuple[str, ...]
    tasks: int  # the usual number
    mean: tuple[float, ...]
    std: tuple[float, ...]
    displaceable: bool = False  # objects on a black ground, which can be moved without leaving a trace


DATASETS = {
    "cifar10": Dataset(cifar.read_cifar10, cifar.CLASSES, 5, (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2615)),
    "digits_fashion": Dataset(embedded.read, embedded.CLASSES, 4, (0.13,), (0.27,), displaceable=True),
}
