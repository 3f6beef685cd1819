"""Plain rehearsal: stored images, chosen at random, join the batch. It is neither paper's method, but a control.

L = L_task(the current batch ∪ a batch drawn from memory)
"""

from typing import Any

import torch
from pydantic import Field

from ..buffers import ASRMemory
from ..buffers.memory import check_capacity
from ..config import Config
from ..data import Batch, Spec, split_classes
from ..learner import Grid, Learner, Terms


class Rehearsal(Learner):
    class Settings(Learner.Settings):
        replay_size: int | None = Field(None, ge=1)  # None: the batch size

    stores_images = True
    tuned = {
        "lesson": {"simclr": {"replay_size": 50}},
        # A smaller batch and fewer epochs pay for the replay, so that the compute is finetuning's.
        "retention": {"simclr": {"replay_size": 173, "batch_size": 67, "epochs": 13}},
        "adapt": {"simclr": {"replay_size": 16}},
    }

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        return {"replay_size": config.batch_size // 2} if config.preset == "adapt" else {}

    @classmethod
    def grid(cls, config: Config) -> Grid:
        # The stored images' share of the batch is the weight of their loss.
        usual = config.settings["replay_size"] or config.batch_size
        sizes = {min(max(1, int(usual * factor)), config.memory_size) for factor in (0.25, 0.5, 1, 2)}
        return {"replay_size": sorted(sizes)[-3:]}

    @classmethod
    def check(cls, config: Config) -> None:
        check_capacity(config.memory_size, len(split_classes(config)))

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.memory = ASRMemory(config.memory_size, spec)
        self.replay_size = self.settings.replay_size or config.batch_size

    def cost_in_epochs(self) -> float:
        replayed = min(self.replay_size, self.config.memory_size) / self.config.batch_size
        return self.config.epochs * (1 + replayed * (1 - 1 / self.spec.tasks))  # the first task replays nothing

    def loss(self, batch: Batch, progress: float) -> Terms:
        objective = self.objective
        views = objective.views(batch)  # drawn first, so that they are the views that every other method meets
        if len(old := self.memory.sample(self.replay_size)):
            views = tuple(torch.cat(pair) for pair in zip(views, objective.views(old), strict=True))
            batch = Batch.cat([batch, old])
        return {objective.term: objective(views, batch).loss}

    def end_task(self, t: int, data: Batch) -> None:
        # Under random scores, C²ASR's buffer keeps an equal share of each task, chosen at random.
        self.memory.add(data.with_task(t).with_extra(score=torch.rand(len(data))))
