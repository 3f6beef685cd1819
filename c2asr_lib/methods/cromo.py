"""CroMo-Mixup (ECCV 2024): CaSSLe, and a blend of a current and a stored image must resemble both of its parts.

(1) m = μ·x + (1 − μ)·y, for each view of r current images x and r stored ones y
(2) L = L_SSL + ζ · ½ Σ ℓ(g(z), z̄) + w · ½ Σ [μ·ℓ(f(m), f(x)) + (1 − μ)·ℓ(f(m), f̄(y))],   w = 1
    Each sum is over the two views. f̄ is the encoder f as the previous task left it, and ℓ is CaSSLe's loss.

The numbers are ours. See docs/later-methods.md.
"""

from typing import Any

import torch
from pydantic import Field
from torch import nn

from ..buffers import ASRMemory
from ..buffers.memory import check_capacity
from ..config import Config
from ..data import Batch, Spec, split_classes
from ..distilling import DistillingLearner
from ..errors import KitError
from ..learner import Grid, Learner, Terms
from ..objectives import Views, find_objective
from ..objectives.barlow import BarlowTwins
from ..objectives.byol import BYOL
from ..objectives.simsiam import SimSiam


class CroMo(DistillingLearner):
    class Settings(Learner.Settings):
        distillation_weight: float = Field(1.0, ge=0)  # ζ
        mixup_weight: float = Field(1.0, ge=0)  # w
        current_share: float | None = Field(None, ge=0, le=1)  # μ. None: drawn evenly from 0 to 1 at each step
        replay_size: int = Field(64, ge=2)  # r

    needs = frozenset({"two_views"})
    stores_images = True
    tuned = {"lesson": {"simclr": {"distillation_weight": 0.3}}}

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        most = max(2, config.batch_size // 2) if config.preset == "adapt" else config.batch_size
        return {"replay_size": min(64, most), "current_share": 0.7 if config.objective == "barlow" else None}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"distillation_weight": (0.3, 1, 3)}

    @classmethod
    def check(cls, config: Config) -> None:
        check_capacity(config.memory_size, len(split_classes(config)))
        find_objective(config.objective).require_criterion(config)
        find_objective(config.objective).require_distillation(config)
        if config.settings["replay_size"] > config.batch_size:
            raise KitError(
                f"cromo blends each stored image with a current one, so replay_size={config.settings['replay_size']} "
                f"is too many. Choose at most {config.batch_size}, the batch size."
            )

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.memory = ASRMemory(config.memory_size, spec)

    def loss(self, batch: Batch, progress: float) -> Terms:
        if self.teacher is None:
            return super().loss(batch, progress)
        objective, settings = self.objective, self.settings
        n, r = len(batch), min(len(batch), settings.replay_size)
        views = objective.views(batch)
        pairs = list(zip(views, objective.views(self.memory.sample_exactly(r)), strict=True))
        mu = float(torch.rand(())) if settings.current_share is None else settings.current_share

        _, outputs = objective.encode(tuple(torch.cat([x, mu * x[:r] + (1 - mu) * y]) for x, y in pairs))  # (1)
        z, z_mixed = zip(*(view.split([n, r]) for view in outputs), strict=True)
        old, old_stored = zip(*(self.teacher(torch.cat(pair))[1].split([n, r]) for pair in pairs), strict=True)

        predictor = objective.predictor if isinstance(objective, BYOL | SimSiam) else nn.Identity()
        like_current = objective.distillation(predictor, z_mixed, tuple(view[:r] for view in self._targets(z, views)))
        like_stored = objective.distillation(predictor, z_mixed, old_stored)
        return {  # (2)
            "ssl": objective.criterion(z, views, batch),
            "distillation": settings.distillation_weight * objective.distillation(self.g, z, old),
            "mixup": settings.mixup_weight * (mu * like_current + (1 - mu) * like_stored),
        }

    def end_task(self, t: int, data: Batch) -> None:
        # Under random scores, C²ASR's buffer keeps an equal share of each task, chosen at random.
        self.memory.add(data.with_task(t).with_extra(score=torch.rand(len(data))))

    def _targets(self, z: Views, views: Views) -> Views:
        """f(x) of (2). Gradients flow into it only under Barlow Twins."""
        if isinstance(self.objective, BYOL):
            return self.objective.keys(views)
        return z if isinstance(self.objective, BarlowTwins) else tuple(view.detach() for view in z)
