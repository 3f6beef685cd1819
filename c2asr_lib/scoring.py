"""What the runner measures of a learner. None of it changes the learner."""

import math
from dataclasses import replace

from .data import Batch, Task
from .evaluate import Scores, classifier_scores, knn_scores
from .learner import Learner
from .metrics import spread
from .models import evaluating, rehearsing

COLLAPSED_BELOW = 0.05

_SPREAD_IMAGES = 250
_LARGEST_PIXEL_CONTROL = 32  # the side; a bank of whole 84-pixel images would not fit in memory


def scores(learner: Learner, tasks: list[Task], with_all_classes: bool = False) -> tuple[list[float], float | None]:
    """Each task's accuracy by the run's scorer, and the kNN score over all classes."""
    config = learner.config
    with_all_classes &= "task_ids" not in learner.needs  # such a learner cannot be asked without the task
    with evaluating(learner):
        if config.scorer == "classifier" and not with_all_classes:
            return classifier_scores(learner.logits, tasks, config), None
        knn = knn_scores(learner.features, tasks, config)
        row = knn.per_task if config.scorer == "knn" else classifier_scores(learner.logits, tasks, config)
    return row, knn.all_classes if with_all_classes else None


def controls(learner: Learner, tasks: list[Task]) -> dict[str, Scores]:
    """What kNN achieves with no learning: on this trial's initial weights, and on the encoder's input."""
    augment = learner.objective.augment
    small = replace(augment, size=min(augment.size, _LARGEST_PIXEL_CONTROL))
    with evaluating(learner):
        return {
            "random_encoder": knn_scores(learner.features, tasks, learner.config),
            "pixels": knn_scores(lambda batch: small.plain(batch.images).flatten(1), tasks, learner.config),
        }


def output_spread(learner: Learner, data: Batch) -> float | None:
    """`metrics.spread` of the projections of evenly spaced images. None under labels, which rule out collapse."""
    objective = learner.objective
    if "labels" in objective.provides:
        return None
    sample = data[:: math.ceil(len(data) / _SPREAD_IMAGES)]
    # Batch statistics are what the loss sees. After only a few steps, the running ones make any encoder look flat.
    with rehearsing(objective.encoder):
        _, z = objective.encoder(objective.augment.plain(sample.images))
    return round(spread(z), 4)


def diagnostics(learner: Learner, data: Batch) -> dict[str, float]:
    """The method's own, less any that JSON could not hold."""
    with evaluating(learner):
        values = {name: float(value) for name, value in learner.diagnose(data).items()}
    return {name: float(f"{value:.5g}") for name, value in values.items() if math.isfinite(value)}
