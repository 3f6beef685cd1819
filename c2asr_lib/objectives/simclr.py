"""SimCLR (Chen et al., 2020): each view must find its partner among the other views of the batch."""

import torch
from torch import Tensor, nn

from ..data import Batch
from ..losses import simclr_loss
from ..models import Encoder, Trunk, contrastive_encoder
from .base import Objective, Views


class SimCLR(Objective):
    def build_encoder(self, backbone: Trunk) -> Encoder:
        return contrastive_encoder(backbone, self.config.projector_dim)

    def criterion(self, outputs: Views, views: Views, batch: Batch) -> Tensor:
        return self._compare(*outputs)

    def distillation(self, predictor: nn.Module, outputs: Views, targets: Views) -> Tensor:
        losses = [self._compare(predictor(z).float(), y) for z, y in zip(outputs, targets, strict=True)]
        return torch.stack(losses).mean()

    def _compare(self, z1: Tensor, z2: Tensor) -> Tensor:
        with torch.autocast(z1.device.type, enabled=False):
            return simclr_loss(z1, z2)
