"""LUMP (Madaan et al., 2022): blend stored images into the current ones, and change nothing else.

x̃¹ = μ·x¹ + (1 − μ)·weak(stored image),   x̃² = μ·x² + (1 − μ)·its stored view,   μ ~ Beta(α, α)
L = L_SSL(x̃¹, x̃²)
"""

from typing import Annotated, Any

from pydantic import Field

from ..buffers import Reservoir
from ..config import Config, unless_zero
from ..data import Batch, Spec, mixup
from ..learner import Grid, Learner, Terms


class LUMP(Learner):
    class Settings(Learner.Settings):
        mixup_alpha: Annotated[float, unless_zero("memory_size")] = Field(0.4, gt=0)
        fresh_views: Annotated[bool, unless_zero("memory_size")] = False

    needs = frozenset({"two_views"})
    stores_images = True
    tuned = {
        "lesson": {"barlow": {"mixup_alpha": 0.1}, "simclr": {"mixup_alpha": 0.1}},
        "laptop": {"simsiam": {"mixup_alpha": 0.1}},
        "retention": {"simclr": {"mixup_alpha": 1.0}},
        "adapt": {"simclr": {"mixup_alpha": 1.0}},
    }

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"mixup_alpha": (0.1, 0.4, 1.0)}

    @classmethod
    def optional_keys(cls, run: Any) -> set[str]:
        return super().optional_keys(run) | ({"replay_min_area"} if run.memory_size and not run.fresh_views else set())

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        view = self.objective.augment
        self.memory = Reservoir(config.memory_size, spec, extra={"view": (len(view.mean), view.size, view.size)})

    def loss(self, batch: Batch, progress: float) -> Terms:
        objective = self.objective
        mixed = views = objective.views(batch)
        if len(self.memory):
            old = self.memory.sample_exactly(len(batch))
            partners = (
                objective.views(old) if self.settings.fresh_views else (objective.replay_view(old), old.extra["view"])
            )
            mixed = mixup(views, partners, self.settings.mixup_alpha)
        self.memory.add(batch.with_extra(view=views[1]))
        return {"ssl": objective(mixed, batch).loss}
