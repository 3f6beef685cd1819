"""Augmentation Stability Rehearsal: Algorithm 1 of the C²ASR paper."""

from typing import Literal

import torch

from ..data import Batch, Spec
from .memory import Memory, check_capacity

RankRule = Literal["even", "literal"]


def slot_counts(capacity: int, t: int) -> tuple[int, int]:
    """Lines 2 and 8: after task t (from 1), each old task has k slots and the new one has the other q."""
    k = capacity // t
    return k, capacity - k * (t - 1)


def keep_extremes(ranked: list[int], k: int) -> list[int]:
    """Line 5: shrink a slice, ordered by stability, to k entries by dropping its middle."""
    if len(ranked) <= k:
        return ranked
    head = k // 2
    tail = k - head
    return ranked[:head] + ranked[len(ranked) - tail :]


def spread_ranks(n: int, q: int) -> list[int]:
    """Line 9, repaired: q of the ranks 0…n − 1, evenly spaced, both ends included."""
    if q >= n:
        return list(range(n))
    if q == 1:
        return [0]
    # j(n − 1)/(q − 1), rounded half up in whole numbers
    return [(2 * j * (n - 1) + q - 1) // (2 * (q - 1)) for j in range(q)]


def literal_ranks(n: int, q: int) -> list[int]:
    """Line 9 as printed, counting from 1. It misses the most stable images, and the last n mod q."""
    if q >= n:
        return list(range(n))
    return [j * (n // q) - 1 for j in range(1, q + 1)]


class ASRMemory(Memory):
    """One slice per task, each kept in order from the most stable image to the least."""

    def __init__(self, capacity: int, spec: Spec, rank_rule: RankRule = "even") -> None:
        check_capacity(capacity, spec.tasks)
        super().__init__(capacity, spec, extra={"score": ()})
        self.choose_ranks = {"even": spread_ranks, "literal": literal_ranks}[rank_rule]

    def add(self, batch: Batch) -> None:
        """Take in one whole task, with its stability scores in `batch.extra["score"]`."""
        old_slices = [self.contents(task) for task in self.task[: len(self)].unique().tolist()]
        k, q = slot_counts(self.capacity, t=len(old_slices) + 1)
        slices = [old[keep_extremes(list(range(len(old))), k)] for old in old_slices]

        scores = batch.extra["score"].cpu()
        ranking = scores.argsort(descending=True, stable=True)  # line 7, before scores lose precision
        new = batch.with_extra(score=scores.float())[ranking[self.choose_ranks(len(batch), q)]]

        kept = Batch.cat([*slices, new.to(self.images.device)])
        self.write(torch.arange(len(kept)), kept)
        self.filled.fill_(len(kept))
