"""Weight averaging: finetune on each task, then move the backbone part of the way back. It is neither paper's method.

end of task:   θ ← α·θ_earlier + (1 − α)·θ

θ is the backbone's weights and statistics. θ_earlier is either the pretrained θ, from which the backbone then never
drifts far, or θ as the previous task left it. No image is stored.
"""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from ..config import Config, unless_zero
from ..data import Batch, Spec
from ..learner import Grid, Learner
from ..models.vectors import flatten


def blend(theta: Tensor, earlier: Tensor, earlier_share: float) -> Tensor:
    """α·earlier + (1 − α)·theta as a new tensor, where α is `earlier_share`."""
    return torch.lerp(theta, earlier, earlier_share)


class Average(Learner):
    class Settings(Learner.Settings):
        earlier_share: float = Field(0.5, ge=0, lt=1)  # α
        average_with: Annotated[Literal["start", "previous"], unless_zero("earlier_share")] = "start"

    tuned = {
        "lesson": {"simclr": {"earlier_share": 0.35}},
        "adapt": {"simclr": {"earlier_share": 0.35, "lr": 0.0003, "batch_size": 32}},
    }

    earlier: Tensor

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return {} if config.pretrained else {"average_with": "previous"}  # random weights hold nothing worth keeping

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"earlier_share": (0.35, 0.5, 0.65)}

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.register_buffer("earlier", flatten(self._theta()))

    def end_task(self, t: int, data: Batch) -> None:
        theta, with_start = self._theta(), self.settings.average_with == "start"
        if t > 0 or with_start or self.config.pretrained:
            for now, earlier in zip(theta, self.earlier.split([part.numel() for part in theta]), strict=True):
                now.copy_(blend(now, earlier.view(now.shape), self.settings.earlier_share))
        if not with_start:
            self.earlier.copy_(flatten(theta))

    def _theta(self) -> list[Tensor]:
        """Views of the backbone's own tensors, each of them once."""
        backbone = self.objective.encoder.backbone
        return [part.detach() for part in (*backbone.parameters(), *backbone.buffers()) if part.is_floating_point()]
