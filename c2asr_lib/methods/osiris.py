"""Osiris (CoLLAs 2024): one head learns the present, while a second keeps the past and tells it from the present.

(1) L = L_now + w · (L_cross + L_past),   w = ½
(2) L_now is SimCLR's loss on the current images X, through the usual projector.
(3) L_cross is InfoNCE through a second projector h. X's negatives are the stored images Y, and Y's are X.
(4) L_past is InfoNCE between h(b(X)) and h(b̄(X)), where b̄ is the backbone as the previous task left it (Osiris-D),
    or else SimCLR's loss on Y, through h (Osiris-R).

The numbers are ours. See docs/later-methods.md.
"""

import copy
import math
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from ..buffers import Reservoir
from ..config import Config, unless_zero
from ..data import Batch, Spec
from ..errors import KitError
from ..learner import Grid, Learner, Terms
from ..losses import info_nce_loss, simclr_loss
from ..models import Frozen
from ..objectives import Views


def cross_task_loss(x: Views, y: Views, temperature: float) -> Tensor:
    """(3), from two views of unit rows on each side. No negative comes from an anchor's own side."""
    x_against_y = info_nce_loss(torch.cat(x), torch.cat(x[::-1]), torch.cat(y), temperature)
    y_against_x = info_nce_loss(torch.cat(y), torch.cat(y[::-1]), torch.cat(x), temperature)
    return (x_against_y + y_against_x) / 2


def past_loss(new: Views, old: Views, temperature: float) -> Tensor:
    """(4) of Osiris-D: each view must pick itself, as the other backbone sees it, from among the other images."""
    logits = torch.cat(new) @ torch.cat(old).T / temperature
    rows = torch.arange(len(logits), device=logits.device)
    logits = logits.masked_fill(rows[:, None] == rows.roll(len(new[0])), -math.inf)  # the same image's other view
    return (F.cross_entropy(logits, rows) + F.cross_entropy(logits.T, rows)) / 2


class Osiris(Learner):
    class Settings(Learner.Settings):
        consolidation_weight: float = Field(0.5, ge=0)  # w
        past_loss: Annotated[Literal["distillation", "replay"], unless_zero("consolidation_weight")] = "distillation"
        replay_size: int | None = Field(None, ge=1)  # None: three quarters of each batch

    needs = frozenset({"two_views"})
    stores_images = True
    objectives = ("simclr",)
    tuned = {"lesson": {"simclr": {"consolidation_weight": 0.15}}}

    @classmethod
    def own_preset(cls, config: Config) -> dict[str, Any]:
        return {"objective": "simclr"}

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return {"simclr_temperature": 0.1} if config.preset == "paper" else {}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"consolidation_weight": (0.15, 0.5, 1.5)}

    @classmethod
    def check(cls, config: Config) -> None:
        if config.memory_size == 0:
            raise KitError("memory_size=0 would leave osiris no stored image to contrast with. Choose at least 1.")

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.memory = Reservoir(config.memory_size, spec)
        self.h: torch.nn.Module | None = None
        self.teacher: Frozen | None = None

    def begin_task(self, t: int) -> None:
        if t == 1:
            self.h = copy.deepcopy(self.objective.encoder.projector)
        if t > 0 and self.settings.past_loss == "distillation":
            self.teacher = Frozen(self.objective.encoder.backbone, batch_statistics=True)

    def observe(self, batch: Batch, progress: float) -> Terms:
        terms = super().observe(batch, progress)
        self.memory.add(batch)  # in every epoch, so Y holds images of the current task too
        return terms

    def loss(self, batch: Batch, progress: float) -> Terms:
        if (h := self.h) is None:
            return super().loss(batch, progress)
        objective, n, temperature = self.objective, len(batch), self.config.simclr_temperature
        views = objective.views(batch)
        stored = objective.views(self.memory.sample(self.settings.replay_size or 3 * n // 4))
        features, z = objective.encode(tuple(map(torch.cat, zip(views, stored, strict=True))))
        now = objective.criterion(tuple(view[:n] for view in z), views, batch)  # (2)

        u = [F.normalize(h(view).float(), dim=1) for view in features]
        x, y = tuple(view[:n] for view in u), tuple(view[n:] for view in u)
        # The live h serves the old backbone too, and learns from both sides.
        old = self.teacher and tuple(F.normalize(h(self.teacher(view)).float(), dim=1) for view in views)
        with torch.autocast(self.device.type, enabled=False):
            cross = cross_task_loss(x, y, temperature)
            past = past_loss(x, old, temperature) if old else simclr_loss(y[0], y[1], temperature)
        weight = self.settings.consolidation_weight
        return {"ssl": now, "cross_task": weight * cross, "past": weight * past}  # (1)
