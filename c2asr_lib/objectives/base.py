"""The interface between a continual method and the loss that it protects."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from ..config import KIT_BACKBONES, Config
from ..data import Augment, Batch, Spec
from ..errors import KitError
from ..models import Backbone, Encoder, Imported, Shape, Trunk, mlp
from ..models.freezing import freeze_statistics, freeze_through
from ..models.importing import import_backbone

Views = tuple[Tensor, ...]


@dataclass(frozen=True)
class Output:
    loss: Tensor
    features: Views  # the backbone's, per view
    outputs: Views  # the projection z, or the logits, per view


def build_backbone(config: Config, spec: Spec) -> Backbone | Imported:
    if config.backbone in KIT_BACKBONES:
        return Backbone(backbone_shape(config, spec))
    return import_backbone(config, config.image_size or spec.image_shape[-1])


def backbone_shape(config: Config, spec: Spec) -> Shape:
    require_levels(config)
    return Shape(config.backbone, spec.image_shape[0], config.width)


def require_levels(config: Config) -> None:
    """For a method that builds on the feature maps of each level, which only the kit's own backbones give."""
    if config.backbone not in KIT_BACKBONES:
        raise KitError(
            f"{config.method} builds on the inner levels of one of the kit's backbones, so it cannot use "
            f"{config.backbone}. Choose another method, or a backbone from: {', '.join(KIT_BACKBONES)}."
        )


class Objective(nn.Module):
    """An encoder, its heads and a loss. A subclass writes `criterion`.

    Drawing views, encoding them and scoring them are separate steps, because methods work between them:
    mixup changes the views, and C²ASR encodes more rows than it scores.
    """

    provides: ClassVar[frozenset[str]] = frozenset({"two_views"})
    term: ClassVar[str] = "ssl"  # the loss's name in a run's history

    def __init__(self, config: Config, spec: Spec, backbone: Trunk | None = None) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        self.augment = Augment.for_run(config, spec)
        network: nn.Module
        network = backbone = backbone or build_backbone(config, spec)
        if isinstance(backbone, Imported):
            self.augment = replace(self.augment, mean=tuple(backbone.design.mean), std=tuple(backbone.design.std))
            network = backbone.network
        if config.freeze_statistics:
            freeze_statistics(network)
        if config.freeze_through is not None:
            freeze_through(network, config.freeze_through)
        self.encoder = self.build_encoder(backbone)

    def build_encoder(self, backbone: Trunk) -> Encoder:
        dim = self.config.projector_dim
        return Encoder(backbone, mlp(backbone.dim, dim, dim).append(nn.BatchNorm1d(dim)), dim)

    def views(self, batch: Batch) -> Views:
        return self.augment(torch.cat([batch.images] * 2)).chunk(2)

    def replay_view(self, batch: Batch) -> Tensor:
        """The weaker view that the baselines take of a stored image: a crop and a flip."""
        weak = replace(self.augment, crop_min_area=self.config.replay_min_area, bicubic=True, recolour=False)
        return weak(batch.images)

    def encode(self, views: Views) -> tuple[Views, Views]:
        """Features and outputs. Views pass one at a time, so each has its own BatchNorm statistics."""
        features, outputs = zip(*map(self.encoder, views), strict=True)
        return features, outputs

    def criterion(self, outputs: Views, views: Views, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, views: Views, batch: Batch) -> Output:
        features, outputs = self.encode(views)
        return Output(self.criterion(outputs, views, batch), features, outputs)

    def distillation(self, predictor: nn.Module, outputs: Views, targets: Views) -> Tensor:
        """CaSSLe's term: this objective's own loss, between `predictor(z)` and a teacher's z for the same view."""
        cosines = [
            torch.cosine_similarity(predictor(z).float(), y).mean() for z, y in zip(outputs, targets, strict=True)
        ]
        return -torch.stack(cosines).mean()

    def after_step(self, progress: float) -> None:
        """Called after each optimiser step, for state that gradients do not update."""


class SymmetricObjective(Objective):
    """Its loss compares two batches of projections, with no predictor and no target. A subclass writes `compare`."""

    def compare(self, z1: Tensor, z2: Tensor) -> Tensor:
        raise NotImplementedError

    def criterion(self, outputs: Views, views: Views, batch: Batch) -> Tensor:
        return self._compare_in_fp32(*outputs)

    def distillation(self, predictor: nn.Module, outputs: Views, targets: Views) -> Tensor:
        losses = [self._compare_in_fp32(predictor(z).float(), y) for z, y in zip(outputs, targets, strict=True)]
        return torch.stack(losses).mean()

    def _compare_in_fp32(self, z1: Tensor, z2: Tensor) -> Tensor:
        with torch.autocast(z1.device.type, enabled=False):  # bf16 cannot tell 0.998 from 1
            return self.compare(z1, z2)
