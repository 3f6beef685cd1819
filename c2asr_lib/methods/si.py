"""Synaptic intelligence (Zenke et al., 2017): hold back the weights whose movement did most for past tasks.

L = L_task + c · Σ Ω·(θ − θ*)²
every step:    ω += −g·Δθ, for the gradient g of L_task alone and the update Δθ that was really made
end of task:   Ω += max(ω, 0) / ((θ − θ*)² + ξ);   θ* ← θ;   ω ← 0

θ is the backbone's trainable weights, with the classifier's under the supervised objective.
"""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ..config import Config, unless_zero
from ..data import Batch, Spec
from ..learner import Grid, Learner, Terms
from ..mistakes import total_loss
from ..models.vectors import flatten, stored_gradient, trainable

_LUMPS_WEIGHTS = {"cifar10": 100.0, "cifar100": 0.1, "tinyimagenet": 0.01}


class SI(Learner):
    class Settings(Learner.Settings):
        penalty_weight: float = Field(100.0, ge=0)  # c
        damping: Annotated[float, unless_zero("penalty_weight")] = Field(1.0, gt=0)  # ξ

    tuned = {
        "lesson": {
            "barlow": {"penalty_weight": 0.1},
            "simclr": {"penalty_weight": 0.1},
            "supervised": {"penalty_weight": 10.0},
        }
    }

    anchor: Tensor  # θ*
    credit: Tensor  # ω
    importance: Tensor  # Ω

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        if config.objective == "supervised":
            return {"penalty_weight": 0.5}
        if config.preset == "paper" and config.dataset in _LUMPS_WEIGHTS:
            return {"penalty_weight": _LUMPS_WEIGHTS[config.dataset]}
        return {}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"penalty_weight": (0.01, 0.1, 1, 10, 100, 1000) if config.preset == "paper" else (0.1, 1, 10)}

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        encoder = self.objective.encoder
        self.protected = trainable(encoder if "labels" in self.objective.provides else encoder.backbone)
        self.register_buffer("anchor", self._theta())
        self.register_buffer("credit", torch.zeros_like(self.anchor))
        self.register_buffer("importance", torch.zeros_like(self.anchor))

    def observe(self, batch: Batch, progress: float) -> Terms:
        with self.autocast():
            terms = self.loss(batch, progress)
        self.optimizers["main"].zero_grad()
        self.backpropagate(total_loss(self, terms))
        g = stored_gradient(self.protected)

        drift = flatten(self.protected) - self.anchor
        penalty = self.settings.penalty_weight * (self.importance * drift.square()).sum()
        penalty.backward()
        nn.utils.clip_grad_value_(self.parameters(), 1)

        before = self._theta()
        self.step(progress)
        self.credit -= g * (self._theta() - before)
        return terms | {"penalty": penalty}

    def end_task(self, t: int, data: Batch) -> None:
        theta = self._theta()
        self.importance += self.credit.clamp(min=0) / ((theta - self.anchor).square() + self.settings.damping)
        self.anchor.copy_(theta)
        self.credit.zero_()

    def _theta(self) -> Tensor:
        return flatten(weight.detach() for weight in self.protected)
