"""The test of Figure 1 on an encoder that never changes. Only the discriminator learns (Eq. 1).

A sweep names it as `c2asr_lib.studies.frozen_stability:FrozenStability`. docs/claims.md describes the test.
"""

import torch
from pydantic import Field
from torch import Tensor

from ..config import Config
from ..data import UNLABELLED, Batch, Spec
from ..evaluation.correlates import stability_correlations
from ..evaluation.scorers import extract
from ..learner import Learner, Terms
from ..models import Discriminator, evaluating
from ..stability import mismatch, score_views, train_discriminator

_IMAGES_PER_PASS = 50


class FrozenStability(Learner):
    class Settings(Learner.Settings):
        sample_size: int = Field(1000, ge=2)  # drawn anew by each seed, so that an interval covers that luck too
        training_views: int = Field(6, ge=2, le=200)
        stability_views: int = Field(5, ge=1, le=200)
        discriminator_hidden: int = Field(512, ge=1, le=16384)
        discriminator_lr: float = Field(1e-3, gt=0)

    needs = frozenset({"two_views"})

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        dim = self.objective.encoder.backbone.dim
        self.discriminator = Discriminator(dim, self.settings.discriminator_hidden).to(self.device)
        self.optimizers["discriminator"] = torch.optim.Adam(
            self.discriminator.parameters(), self.settings.discriminator_lr
        )
        self.sample = torch.empty(0, dtype=torch.long)  # rows of the task
        self.pool = torch.empty(0)  # [images, views, features]
        self.centre = torch.zeros(dim, device=self.device)

    def begin_epoch(self, epoch: int, data: Batch) -> None:
        # A frozen encoder's features never go stale, so the training views are encoded once for each task.
        if epoch == 0:
            self.sample = torch.randperm(len(data))[: self.settings.sample_size]
            images = data[self.sample].images
            self.pool = torch.stack([self._embed(images) for _ in range(self.settings.training_views)], dim=1)
            # Features after a ReLU share a large mean, which a projector's last BatchNorm would have removed.
            self.centre = self.pool.mean(dim=(0, 1))

    def observe(self, batch: Batch, progress: float) -> Terms:
        rows = torch.randperm(len(self.pool))[: len(batch)]
        first, second = torch.rand(len(rows), self.pool.shape[1]).argsort(dim=1).T[:2]
        z1, z2 = self.pool[rows, first] - self.centre, self.pool[rows, second] - self.centre
        return train_discriminator(self.discriminator, self.optimizers["discriminator"], z1, z2)

    def features(self, batch: Batch) -> Tensor:
        with self.autocast():  # in fp32, scoring a large encoder would take longer than the test itself
            return super().features(batch).float()

    def diagnose(self, data: Batch) -> dict[str, float]:
        """What Eq. 3 goes with, on new views. The two mean probabilities show whether the discriminator has learned."""
        data = data[self.sample]
        scores = score_views(data.images, self._centred, self.discriminator, self.settings.stability_views)
        z1, z2 = self._centred(data.images), self.pool[:, 0] - self.centre
        different = self.discriminator(z1, mismatch(z2)).softmax(dim=1)[:, 0]
        found = {"p_same": float(scores.mean()), "p_same_of_different_images": float(different.mean())}
        if (known := data.labels != UNLABELLED).any():
            found |= stability_correlations(scores[known.cpu()], extract(self.features, data[known]), data[known])
        return found

    def _centred(self, images: Tensor) -> Tensor:
        return self._embed(images) - self.centre

    def _embed(self, images: Tensor) -> Tensor:
        """The features of one new view of each image."""
        backbone = self.objective.encoder.backbone
        with evaluating(backbone), self.autocast():
            views = (self.objective.random_view(some.to(self.device)) for some in images.split(_IMAGES_PER_PASS))
            return torch.cat([backbone(view).float() for view in views])
