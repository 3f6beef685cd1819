"""The kNN protocol: how well frozen features separate each task's classes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .config import Config
from .data import Batch, Task
from .metrics import knn_predict

_IMAGES_PER_PASS = 250

Featurise = Callable[[Batch], Tensor]


@dataclass(frozen=True)
class Scores:
    per_task: list[float]  # the task is given: only its own training images vote
    all_classes: float  # the task is unknown: the training images of every task vote


def extract(featurise: Featurise, data: Batch) -> Tensor:
    starts = range(0, len(data), _IMAGES_PER_PASS)
    return torch.cat([featurise(data[start : start + _IMAGES_PER_PASS]).float().cpu() for start in starts])


def knn_scores(featurise: Featurise, tasks: list[Task], config: Config) -> Scores:
    def percent(bank: Tensor, bank_labels: Tensor, queries: Tensor, truth: Tensor) -> float:
        predicted = knn_predict(bank, bank_labels, queries, config.knn_k, config.knn_temperature)
        return 100 * int((predicted == truth).sum()) / len(truth)

    problems = [
        (extract(featurise, task.train), task.train.labels, extract(featurise, task.test), task.test.labels)
        for task in tasks
    ]
    pooled = [torch.cat(parts) for parts in zip(*problems, strict=True)]
    return Scores([percent(*problem) for problem in problems], percent(*pooled))
