"""PFR (CVPR Workshops 2022): no stored images; the backbone's new features must still be able to predict its old ones.

L = L_SSL − λ · ½ [cos(g(b(x¹)), b̄(x¹)) + cos(g(b(x²)), b̄(x²))]
b̄ is the backbone b as the previous task left it, and g is a learned predictor. See docs/later-methods.md.
"""

from typing import Any

import torch
from pydantic import Field

from ..config import Config
from ..data import Batch, Spec
from ..learner import Grid, Learner, Terms
from ..models import Frozen, mlp

# These two losses are far larger than a cosine. The published 1 stands beside a tenth of Barlow Twins; 25 is ours.
_WEIGHTS = {"barlow": 10.0, "vicreg": 25.0}


class PFR(Learner):
    class Settings(Learner.Settings):
        distillation_weight: float = Field(1.0, ge=0)  # λ

    needs = frozenset({"two_views"})
    tuned = {"lesson": {"simclr": {"distillation_weight": 0.2}}}

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return {"distillation_weight": _WEIGHTS.get(config.objective, 1.0)}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        usual = cls.defaults(config)["distillation_weight"]
        return {"distillation_weight": (usual / 5, usual, usual * 5)}

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        dim = self.objective.encoder.backbone.dim
        self.g = mlp(dim, max(1, dim // 2), dim)
        self.teacher: Frozen | None = None

    def begin_task(self, t: int) -> None:
        if t > 0:
            self.teacher = Frozen(self.objective.encoder.backbone, batch_statistics=True)

    def loss(self, batch: Batch, progress: float) -> Terms:
        views = self.objective.views(batch)
        output = self.objective(views, batch)
        terms = {"ssl": output.loss}
        if self.teacher is not None:
            cosines = [
                torch.cosine_similarity(self.g(features).float(), self.teacher(view).float()).mean()
                for features, view in zip(output.features, views, strict=True)
            ]
            terms["distillation"] = -self.settings.distillation_weight * torch.stack(cosines).mean()
        return terms
