"""PNR (ICML 2024): CaSSLe, with the other network's outputs as pseudo-negatives. It stores no images.

p = g(z), where g is a learned predictor, and z̄ comes from the encoder as the previous task left it.

(1) Without negatives:  L = L_SSL + ½ [ℓ(p¹, z̄¹) + ℓ(p², z̄²)] − λ · ½ [d(p¹, z̄²) + d(p², z̄¹)]
    ℓ is CaSSLe's loss for the objective, and d is a distance.
(2) Under SimCLR and MoCo:  L = N(z, its other view) + N(p, z̄)
    N is InfoNCE with negatives from both networks. Those from the network that did not give the positive count λ times.

The numbers are ours. See docs/later-methods.md.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from ..config import Config
from ..data import Batch, Spec
from ..distilling import DistillingLearner
from ..learner import Grid, Learner, Terms
from ..objectives import Views
from ..objectives.moco import MoCo

_DISTANCES = {
    "simsiam": lambda p, y: -F.cosine_similarity(p, y).mean(),
    "byol": lambda p, y: 2 - 2 * F.cosine_similarity(p, y).mean(),
    "barlow": lambda p, y: -F.cosine_similarity(p, y).mean(),
    "vicreg": F.mse_loss,
}
# The published λ, but for SimSiam's, which is ours. The published 1 stands beside a tenth of Barlow Twins.
_WEIGHTS = {"simsiam": 0.5, "byol": 0.5, "moco": 1.0, "simclr": 1.0, "barlow": 10.0, "vicreg": 23.0}


def contrast(positives: Tensor, own: Tensor, pseudo: Tensor, weight: float) -> Tensor:
    """N of (2), from logits: −log[ exp(positive) / (Σ exp(own) + weight · Σ exp(pseudo)) ], averaged over rows."""
    denominator = torch.cat([own, pseudo + (math.log(weight) if weight else -math.inf)], dim=-1)
    return (denominator.logsumexp(dim=-1) - positives).mean()


class PNR(DistillingLearner):
    class Settings(Learner.Settings):
        repulsion_weight: float = Field(1.0, ge=0)  # λ

    needs = frozenset({"two_views"})
    objectives = tuple(_WEIGHTS)
    tuned = {"adapt": {"simclr": {"repulsion_weight": 0.2}}}
    teacher_queues: Tensor  # laid out as MoCo's own

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return {"repulsion_weight": _WEIGHTS.get(config.objective, 1.0)}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        usual = _WEIGHTS[config.objective]
        # Above VICReg's 25 for attraction, the loss would have no minimum.
        return {"repulsion_weight": (5, 15, 23) if config.objective == "vicreg" else (usual / 5, usual, usual * 2)}

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        if isinstance(self.objective, MoCo):
            dim = self.objective.encoder.dim
            self.register_buffer("teacher_queues", F.normalize(torch.randn(2, config.moco_queue, dim), dim=2))

    def loss(self, batch: Batch, progress: float) -> Terms:
        if self.teacher is None:
            return super().loss(batch, progress)
        objective = self.objective
        views = objective.views(batch)
        _, z = objective.encode(views)
        p, old = tuple(self.g(view).float() for view in z), tuple(self.teacher(view)[1] for view in views)
        if isinstance(objective, MoCo):
            return self._against_queues(objective, objective.keys_to_queue(views), z, p, old)
        if self.config.objective == "simclr":
            return self._against_the_batch(z, p, old)
        distance = _DISTANCES[self.config.objective]
        return {  # (1)
            "ssl": objective.criterion(z, views, batch),
            "distillation": objective.distillation(nn.Identity(), p, old),
            "repulsion": -self.settings.repulsion_weight * (distance(p[0], old[1]) + distance(p[1], old[0])) / 2,
        }

    def _against_the_batch(self, *outputs: Views) -> Terms:
        """(2) under SimCLR. No row meets itself in either network, so N(p, z̄) has no positive in its denominator."""
        z, p, old = (F.normalize(torch.cat(views), dim=1) for views in outputs)
        itself = torch.eye(len(z), dtype=torch.bool, device=z.device)

        def term(anchors: Tensor, positives: Tensor, own: Tensor, pseudo: Tensor) -> Tensor:
            anchors = anchors / self.config.simclr_temperature
            own, pseudo = ((anchors @ rows.T).masked_fill(itself, -math.inf) for rows in (own, pseudo))
            return contrast((anchors * positives).sum(dim=1), own, pseudo, self.settings.repulsion_weight)

        with torch.autocast(z.device.type, enabled=False):
            return {"ssl": term(z, z.roll(len(z) // 2, dims=0), z, old), "distillation": term(p, old, old, z)}

    def _against_queues(self, moco: MoCo, *outputs: Views) -> Terms:
        """(2) under MoCo. Each tensor is [view, row, dim], and an anchor meets the queues of its positive's view."""
        keys, z, p, old = (F.normalize(torch.stack(views), dim=2) for views in outputs)
        queues, old_queues = moco.queues, self.teacher_queues
        self.teacher_queues = torch.cat([old_queues, old], dim=1)[:, -self.config.moco_queue :].contiguous()

        def term(anchors: Tensor, positives: Tensor, own: Tensor, pseudo: Tensor) -> Tensor:
            anchors = anchors / moco.temperature
            positive = (anchors * positives).sum(dim=2)
            own = torch.cat([positive[..., None], anchors @ own.mT], dim=2)
            return contrast(positive, own, anchors @ pseudo.mT, self.settings.repulsion_weight)

        with torch.autocast(z.device.type, enabled=False):
            return {"ssl": term(z.flip(0), keys, queues, old_queues), "distillation": term(p, old, old_queues, queues)}
