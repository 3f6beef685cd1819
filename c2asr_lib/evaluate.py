"""The two scorers: a kNN vote on frozen features, and the learner's own classifier."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .config import Config
from .data import UNLABELLED, Batch, Task
from .errors import Diverged
from .metrics import knn_predict

IMAGES_PER_PASS = 250

Featurise = Callable[[Batch], Tensor]


@dataclass(frozen=True)
class Scores:
    per_task: list[float]
    all_classes: float  # the task is unknown: the training images of every task vote


def extract(featurise: Featurise, *parts: Batch) -> Tensor:
    """The rows of all parts, in order and on the CPU.

    `featurise` never sees a label, which would give away the task as well as the answer.
    """
    features, row = torch.empty(0), 0
    for data in parts:
        data = data.with_labels(torch.full_like(data.labels, UNLABELLED))
        for start in range(0, len(data), IMAGES_PER_PASS):
            piece = featurise(data[start : start + IMAGES_PER_PASS])
            if row == 0:  # filled in place, as joining the pieces would need twice the room
                features = torch.empty(sum(map(len, parts)), *piece.shape[1:])
            features[row : row + len(piece)] = piece
            row += len(piece)
    return features


def knn_scores(featurise: Featurise, tasks: list[Task], config: Config) -> Scores:
    """Task-aware, only a task's own training images vote on its test images. Task-free, all of them do."""
    labels, truth = torch.cat([task.train.labels for task in tasks]), torch.cat([task.test.labels for task in tasks])
    bank_sizes, query_sizes = [len(task.train) for task in tasks], [len(task.test) for task in tasks]
    bank = extract(featurise, *(task.train for task in tasks))
    asked = extract(featurise, *(task.test for task in tasks))

    pooled = knn_predict(bank, labels, asked, config.knn_k, config.knn_temperature)
    predictions = list(pooled.split(query_sizes))
    if config.setting == "task_aware":
        problems = zip(bank.split(bank_sizes), labels.split(bank_sizes), asked.split(query_sizes), strict=True)
        predictions = [knn_predict(*problem, config.knn_k, config.knn_temperature) for problem in problems]
    per_task = [
        percent_correct(predicted, task.test.labels) for predicted, task in zip(predictions, tasks, strict=True)
    ]
    return Scores(per_task, percent_correct(pooled, truth))


def classifier_scores(classify: Featurise, tasks: list[Task], config: Config) -> list[float]:
    """Task-aware, the largest of the task's own logits wins. Task-free, the largest of all, seen or not."""
    scores = []
    for task in tasks:
        logits = extract(classify, task.test)
        if not logits.isfinite().all():
            raise Diverged("Training diverged: the logits hold NaN or infinity. Lower lr or the method's loss weight.")
        classes = torch.tensor(task.classes) if config.setting == "task_aware" else torch.arange(logits.shape[1])
        scores.append(percent_correct(classes[logits[:, classes].argmax(dim=1)], task.test.labels))
    return scores


def percent_correct(predicted: Tensor, truth: Tensor) -> float:
    return 100 * int((predicted == truth).sum()) / len(truth)
