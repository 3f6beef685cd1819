"""Dark experience replay (Buzzega et al., 2020): keep responding to stored images as when they were stored.

L = L_task + w · mean (response(weak(stored image)) − stored response)²
The response is the logits under the supervised objective, and otherwise the backbone's features.
"""

from typing import Annotated, Any

import torch.nn.functional as F
from pydantic import Field

from ..buffers import Reservoir
from ..config import Config, unless_zero
from ..data import Batch, Spec
from ..learner import Grid, Learner, Terms


class DER(Learner):
    class Settings(Learner.Settings):
        response_weight: Annotated[float, unless_zero("memory_size")] = Field(0.1, ge=0)

    stores_images = True
    tuned = {
        "lesson": {
            "barlow": {"response_weight": 100.0},
            "simclr": {"response_weight": 3.0},
            "supervised": {"response_weight": 3.0},
        }
    }

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        if config.objective == "supervised":
            return {"response_weight": 0.1 if config.dataset == "tinyimagenet" else 0.3}
        return {}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        # Barlow Twins' loss is a sum over dimensions, so it takes a larger weight to be felt beside it.
        return {"response_weight": (1, 10, 100) if config.objective == "barlow" else (0.03, 0.3, 3)}

    @classmethod
    def optional_keys(cls, run: Any) -> set[str]:
        is_cropped = run.memory_size and run.objective != "supervised"  # a supervised view is only shifted
        return super().optional_keys(run) | ({"replay_min_area"} if is_cropped else set())

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.supervised, encoder = "labels" in self.objective.provides, self.objective.encoder
        dim = encoder.dim if self.supervised else encoder.backbone.dim
        self.memory = Reservoir(config.memory_size, spec, extra={"response": (dim,)})

    def loss(self, batch: Batch, progress: float) -> Terms:
        objective = self.objective
        output = objective(objective.views(batch), batch)
        terms = {objective.term: output.loss}
        if len(old := self.memory.sample(len(batch))):
            view = objective.replay_view(old)
            response = objective.encoder(view)[1] if self.supervised else objective.encoder.backbone(view).float()
            terms["response"] = self.settings.response_weight * F.mse_loss(response, old.extra["response"])
        self.memory.add(batch.with_extra(response=(output.outputs if self.supervised else output.features)[0]))
        return terms
