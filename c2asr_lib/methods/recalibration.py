"""Finetuning, with BatchNorm's statistics measured again on stored images. It is neither paper's method, but a control.

end of task:   each layer's running mean and variance ← their averages over views of the stored images

The stored images pass no gradient, so the weights are exactly finetuning's. Whatever this gains, a method that
replays images may gain without learning anything from them.
"""

import torch

from ..buffers import ASRMemory
from ..buffers.memory import check_capacity
from ..config import Config
from ..data import Batch, Spec, split_classes
from ..errors import KitError
from ..learner import Learner
from ..models.modes import measuring_statistics

_BATCHES = 10


class Recalibration(Learner):
    stores_images = True

    @classmethod
    def check(cls, config: Config) -> None:
        check_capacity(config.memory_size, len(split_classes(config)))
        if config.freeze_statistics:
            raise KitError(
                "recalibration changes only BatchNorm's statistics, and this run freezes them. "
                "Set freeze_statistics=false, or use finetune."
            )

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        self.memory = ASRMemory(config.memory_size, spec)

    def end_task(self, t: int, data: Batch) -> None:
        self.memory.add(data.with_task(t).with_extra(score=torch.rand(len(data))))  # as plain rehearsal fills it
        backbone = self.objective.encoder.backbone
        with measuring_statistics(backbone), self.autocast():
            for _ in range(_BATCHES):
                for view in self.objective.views(self.memory.sample_exactly(self.config.batch_size)):
                    backbone(view)
