"""Weight averaging: finetune on each task, then move the backbone part of the way back. It is neither paper's method.

end of task:   θ ← α·θ_earlier + (1 − α)·θ;   θ_earlier ← θ

θ is the backbone's weights and statistics, and θ_earlier starts as the pretrained ones. No image is stored.
"""

import torch
from pydantic import Field
from torch import Tensor

from ..config import Config
from ..data import Batch, Spec
from ..learner import Grid, Learner
from ..models.vectors import flatten


class Average(Learner):
    class Settings(Learner.Settings):
        earlier_share: float = Field(0.5, ge=0, lt=1)  # α

    earlier: Tensor

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"earlier_share": (0.3, 0.5, 0.7)}

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.register_buffer("earlier", flatten(self._theta()))

    def end_task(self, t: int, data: Batch) -> None:
        theta = self._theta()
        if t > 0 or self.config.pretrained:  # random weights hold nothing that is worth keeping
            for now, earlier in zip(theta, self.earlier.split([part.numel() for part in theta]), strict=True):
                now.lerp_(earlier.view(now.shape), self.settings.earlier_share)
        self.earlier.copy_(flatten(theta))

    def _theta(self) -> list[Tensor]:
        """Views of the backbone's own tensors, each of them once."""
        backbone = self.objective.encoder.backbone
        return [
            part.detach() for part in (*backbone.parameters(), *backbone.buffers()) if torch.is_floating_point(part)
        ]
