"""CaSSLe (Fini et al., 2022): no stored images; the new projections must still be able to predict the old ones.

L = L_SSL + λ_d · ½ [ℓ(g(z¹), z̄¹) + ℓ(g(z²), z̄²)]
z̄ comes from the encoder as the previous task left it, g is a learned predictor, and ℓ is the objective's own loss.
"""

from pydantic import Field

from ..config import Config
from ..data import Batch
from ..distilling import DistillingLearner
from ..learner import Grid, Learner, Terms
from ..objectives import find_objective


class CaSSLe(DistillingLearner):
    class Settings(Learner.Settings):
        distillation_weight: float = Field(1.0, ge=0)

    needs = frozenset({"two_views"})
    tuned = {
        "lesson": {"barlow": {"distillation_weight": 0.3}, "simclr": {"distillation_weight": 0.3}},
        "laptop": {"simsiam": {"distillation_weight": 0.3}},
        "retention": {"simclr": {"distillation_weight": 0.3}},
        "adapt": {"simclr": {"distillation_weight": 3.0}},
    }

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"distillation_weight": (0.3, 1, 3)}

    @classmethod
    def check(cls, config: Config) -> None:
        find_objective(config.objective).require_distillation(config)

    def loss(self, batch: Batch, progress: float) -> Terms:
        views = self.objective.views(batch)
        output = self.objective(views, batch)
        terms = {"ssl": output.loss}
        if self.teacher is not None:
            targets = tuple(self.teacher(view)[1] for view in views)  # the same views as the student's
            distillation = self.objective.distillation(self.g, output.outputs, targets)
            terms["distillation"] = self.settings.distillation_weight * distillation
        return terms
