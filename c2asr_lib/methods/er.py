"""Experience replay (Chaudhry et al., 2019). With `memory_size=0` it is plain finetuning.

L = CE(B) + CE(R), for the incoming batch B and a replay batch R that is drawn anew at each update.
"""

from typing import Any

import torch.nn.functional as F

from ..config import Config
from ..data import Batch
from ..learner import Grid, Terms
from ..online import ReplayLearner


class ER(ReplayLearner):
    tuned = {"lesson": {"task_aware": {"lr": 0.3}, "task_free": {"lr": 0.1}}}

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return super().defaults(config) | {"steps": 2 if config.setting == "task_aware" else 3}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {**super().grid(config), "steps": (1, 2, 3)}

    def learn(self, batch: Batch, progress: float) -> Terms:
        self.remember(batch)
        return self.updates_on(batch, progress)

    def loss(self, batch: Batch, progress: float) -> Terms:
        terms = super().loss(batch, progress)
        if len(old := self.recall(self.settings.replay_size)):
            terms["replay"] = F.cross_entropy(self.classify(old), old.labels)
        return terms
