"""Reservoir sampling (Vitter, 1985): every image offered so far is equally likely to be in memory."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ..data import Batch, Spec
from .memory import Memory


class Reservoir(Memory):
    offered: Tensor

    def __init__(self, capacity: int, spec: Spec, extra: Mapping[str, tuple[int, ...]] | None = None) -> None:
        super().__init__(capacity, spec, extra)
        self.register_buffer("offered", torch.zeros((), dtype=torch.long))

    def add(self, batch: Batch) -> None:
        # The image with n before it takes slot n while there is room, and after that a draw from 0…n.
        before = int(self.offered) + torch.arange(len(batch))
        draws = (torch.rand(len(batch), dtype=torch.float64) * (before + 1)).long()
        slots = torch.where(before < self.capacity, before, draws)
        kept = (slots < self.capacity).nonzero()[:, 0]
        # Where two images draw one slot, the later one stays.
        winners = torch.full((self.capacity,), -1).scatter_reduce(0, slots[kept], kept, "amax")
        taken = (winners >= 0).nonzero()[:, 0]
        self.write(taken, batch[winners[taken]])
        self.offered += len(batch)
        self.filled.copy_(self.offered.clamp(max=self.capacity))
