"""What BYOL and MoCo share: a target network that trails the encoder."""

from typing import ClassVar

import torch

from ..config import Config
from ..data import Spec
from ..losses import cosine_warmup
from ..models import Frozen, Trunk
from .base import Objective, Views


class MomentumObjective(Objective):
    momentum_range: ClassVar[tuple[float, float]]  # ρ at the first and the last step of each task

    def __init__(self, config: Config, spec: Spec, backbone: Trunk | None = None) -> None:
        super().__init__(config, spec, backbone)
        self.target = Frozen(self.encoder, batch_statistics=True)

    def keys(self, views: Views) -> Views:
        return tuple(self.target(view)[1] for view in views)

    @torch.no_grad()
    def after_step(self, progress: float) -> None:
        """target ← ρ·target + (1 − ρ)·online"""
        rho = cosine_warmup(progress, *self.momentum_range)
        for target, online in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target.lerp_(online, 1 - rho)
