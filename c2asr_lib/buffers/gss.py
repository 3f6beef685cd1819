"""Gradient-based sample selection, greedy variant (Aljundi et al., 2019): keep images whose gradients differ."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data import Batch, Spec
from .memory import Memory

Gradient = Callable[[Batch], Tensor]

_FIRST_SCORE = 0.1


def redundancy(gradient: Tensor, references: Tensor) -> float:
    """1 + the largest cosine to any row of `references`: from 0, opposed to them all, to 2, the same as one."""
    return 1 + float(F.cosine_similarity(gradient[None], references, dim=1).max())


class DiverseMemory(Memory):
    def __init__(self, capacity: int, spec: Spec, comparisons: int) -> None:
        super().__init__(capacity, spec, extra={"score": ()})
        self.comparisons = comparisons

    def offer(self, batch: Batch, gradient: Gradient) -> None:
        """`gradient` gives the loss's gradient on any rows, as one vector."""
        if len(self) == 0:
            self._fill(batch, _FIRST_SCORE)
            return
        compared = self.sample(self.comparisons)
        references = torch.stack([gradient(compared[row : row + 1]) for row in range(len(compared))])
        score = redundancy(gradient(batch), references)
        if len(self) < self.capacity:
            self._fill(batch, score)
        elif score < 1:
            for row in range(len(batch)):
                image = batch[row : row + 1]
                self._challenge(image, redundancy(gradient(image), references))

    def _fill(self, batch: Batch, score: float) -> None:
        fitting = batch[: self.capacity - len(self)]
        scores = torch.full((len(fitting),), score)
        self.write(len(self) + torch.arange(len(fitting)), fitting.with_extra(score=scores))
        self.filled += len(fitting)

    def _challenge(self, image: Batch, score: float) -> None:
        """The more redundant a stored image is, the likelier it is to be challenged, and to lose."""
        scores = self._storage().extra["score"].cpu().clamp(min=1e-12)
        slot = torch.multinomial(scores, 1)
        if torch.rand(()) < scores[slot] / (scores[slot] + score):
            self.write(slot, image.with_extra(score=torch.tensor([score])))
