"""Barlow Twins (Zbontar et al., 2021): no predictor and no stop-gradient."""

import torch
from torch import Tensor, nn

from ..data import Batch
from ..losses import barlow_twins_loss
from .base import Objective, Views


class BarlowTwins(Objective):
    def criterion(self, outputs: Views, views: Views, batch: Batch) -> Tensor:
        return self._compare(*outputs)

    def distillation(self, predictor: nn.Module, outputs: Views, targets: Views) -> Tensor:
        losses = [self._compare(predictor(z).float(), y) for z, y in zip(outputs, targets, strict=True)]
        return torch.stack(losses).mean()

    def _compare(self, z1: Tensor, z2: Tensor) -> Tensor:
        with torch.autocast(z1.device.type, enabled=False):  # bf16 cannot tell 0.998 from 1
            return barlow_twins_loss(z1, z2, self.config.barlow_lambda)
