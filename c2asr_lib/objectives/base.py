"""The interface between a continual method and the loss that it protects."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..config import Config
from ..data import Augment, Batch, Spec
from ..models import Backbone, Encoder, build_backbone, mlp

Views = tuple[Tensor, ...]


@dataclass(frozen=True)
class Output:
    loss: Tensor
    features: Views  # the backbone's, per view
    outputs: Views  # the projection z, per view


class Objective(nn.Module):
    """An encoder, its heads and a loss. A subclass writes `criterion`.

    Drawing views, encoding them and scoring them are separate steps, because methods work between them:
    mixup changes the views, and C²ASR encodes more rows than it scores.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"two_views"})

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__()
        self.config = config
        self.augment = Augment.for_run(config, spec)
        backbone = build_backbone(config.backbone, spec.image_shape[0], config.width)
        self.encoder = self.build_encoder(backbone)

    def build_encoder(self, backbone: Backbone) -> Encoder:
        dim = self.config.projector_dim
        return Encoder(backbone, mlp(backbone.dim, dim, dim).append(nn.BatchNorm1d(dim)), dim)

    def views(self, batch: Batch) -> Views:
        with torch.autocast(batch.images.device.type, enabled=False):
            return self.augment(torch.cat([batch.images, batch.images])).chunk(2)

    def encode(self, views: Views) -> tuple[Views, Views]:
        """Features and projections. Views pass one at a time, so each has its own BatchNorm statistics."""
        features, outputs = zip(*map(self.encoder, views), strict=True)
        return features, outputs

    def criterion(self, outputs: Views, views: Views, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, views: Views, batch: Batch) -> Output:
        features, outputs = self.encode(views)
        return Output(self.criterion(outputs, views, batch), features, outputs)

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, for state that gradients do not update."""
