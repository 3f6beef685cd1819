"""Supervised learning from a stream that is seen once, in batches of ten, and scored by the learner's classifier."""

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..config import LARGE_FROM_SIZE, Config
from ..data import UNLABELLED, Augment, Batch, Spec
from ..learner import Grid, Learner, Terms
from ..models import Imported, Trunk
from ..models.imported import IMAGENET_STATISTICS
from ..objectives import Supervised
from ..objectives.base import build_backbone

BENCHMARKS = ("miniimagenet", "core50")  # the paper's own
VIEW_KEYS = {"crop_min_area", "flip_probability", "jitter_strength"}  # what `strong_view` takes from the settings
PAPER_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.05, 0.1, 0.3, 0.5)


def strong_view(config: Config, spec: Spec) -> Augment:
    """Barlow Twins' view A, with the variant's crop. View B differs only in being blurred less often."""
    view = replace(Augment.for_run(config, spec), jitter_ranges=(0.4, 0.4, 0.2, 0.1), blur_probability=1, blur_kernel=3)
    windowed = config.variant == "as_released" and LARGE_FROM_SIZE <= view.size < spec.image_shape[-1]
    return replace(view, crop="window") if windowed else view


def has_large_batches(config: Config) -> bool:
    """The released scripts stream and replay 32 images at a time for one experiment only."""
    return (config.dataset, config.setting, config.variant) == ("core50", "task_aware", "as_released")


class OnlineLearner(Learner):
    class Settings(Learner.Settings):
        augment: bool = False

    needs = frozenset({"labels"})
    copes_without_labels = True
    objective: Supervised

    @classmethod
    def own_preset(cls, config: Config) -> dict[str, Any]:
        preset: dict[str, Any] = {"objective": "supervised", "scorer": "classifier", "epochs": 1}
        preset |= {"optimizer": "sgd", "lr": 0.03, "momentum": 0.0, "weight_decay": 0.0}
        if config.preset == "adapt":  # the usual rate would wreck pretrained weights
            preset |= {"lr": 0.001, "head_lr": 0.03}
        if config.preset in ("laptop", "retention"):
            preset |= {"image_size": 32, "crop_min_area": 0.2, "width": 20, "lr_schedule": "constant"}
        if config.preset == "paper":
            preset |= {"dataset": "miniimagenet", "backbone": "resnet18_pooled"}
        return preset

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        defaults: dict[str, Any] = {"batch_size": 32 if has_large_batches(config) and not cls.pools_tasks else 10}
        if config.preset == "paper" and config.dataset in BENCHMARKS:
            defaults |= {"image_size": 84, "crop_min_area": 0.08}
        return defaults

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"lr": PAPER_RATES if config.preset == "paper" else (0.03, 0.1, 0.3)}

    @classmethod
    def optional_keys(cls, run: Any) -> set[str]:
        keys = {"variant", "memory_size"} if cls.stores_images else {"variant"}
        if run.augment or run.scenario != "class":  # a task without labels to score by gets a proxy, from views
            keys |= VIEW_KEYS if run.setting == "task_aware" else {"crop_min_area"}
        return keys

    def build_backbone(self) -> Trunk:
        return build_backbone(self.config, self.spec)

    def build_objective(self) -> Supervised:
        config, objective = self.config, Supervised(self.config, self.spec, self.build_backbone())
        view = strong_view(config, self.spec)
        if config.setting == "task_free":  # where the paper found that the whole pipeline often diverged
            view = replace(view, flip_probability=0.0, recolour=False)
        elif config.variant == "as_released" and config.dataset in BENCHMARKS:
            view = replace(view, mean=IMAGENET_STATISTICS[0], std=IMAGENET_STATISTICS[1])
        if isinstance(objective.encoder.backbone, Imported):
            view = replace(view, mean=objective.augment.mean, std=objective.augment.std)
        objective.augment = view
        return objective

    def observe(self, batch: Batch, progress: float) -> Terms:
        return self.learn(batch, progress) if is_labelled(batch) else {}

    def learn(self, batch: Batch, progress: float) -> Terms:
        """Everything that is done with one labelled batch."""
        return self.update(batch, progress)

    def update(self, batch: Batch, progress: float) -> Terms:
        """One step of the main optimiser on `loss`."""
        return super().observe(batch, progress)

    def loss(self, batch: Batch, progress: float) -> Terms:
        return {"cross_entropy": F.cross_entropy(self.classify(batch), batch.labels)}

    def classify(self, batch: Batch, plain: bool = False) -> Tensor:
        """Logits for training. Task-aware, each row keeps only its own task's."""
        augment = self.objective.augment
        with torch.autocast(self.device.type, enabled=False):
            view = augment(batch.images) if self.settings.augment and not plain else augment.plain(batch.images)
        return self.objective.restrict(self.network(view, batch.task), batch)

    def network(self, view: Tensor, task: Tensor | None) -> Tensor:
        return self.objective.encoder(view)[1]

    def logits(self, batch: Batch) -> Tensor:
        batch = batch.to(self.device)
        return self.network(self.objective.augment.plain(batch.images), batch.task)


def is_labelled(batch: Batch) -> bool:
    """Labels are withheld from whole batches, so it is enough to look at one row."""
    return bool(batch.labels[0] != UNLABELLED)
