"""One function per equation: tensors in, a scalar out. Equation numbers are the C²ASR paper's."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

__all__ = [
    "barlow_twins_loss",
    "continuity_loss",
    "cosine_warmup",
    "discriminator_loss",
    "simsiam_loss",
    "symmetric_similarity",
]


def symmetric_similarity(a1: Tensor, a2: Tensor, y1: Tensor, y2: Tensor) -> Tensor:
    """S = Γ(X¹, X²) + Γ(X², X¹), the bracket of Eq. 8, in [−2, 2].

    a1, a2: the student's outputs for two views of the same images, each [n, d].
    y1, y2: the targets for those views. No gradient flows into them.
    """
    one_way = F.cosine_similarity(a1, y2.detach(), dim=1).mean()
    other_way = F.cosine_similarity(a2, y1.detach(), dim=1).mean()
    return one_way + other_way


def continuity_loss(s_current: Tensor, s_replayed: Tensor, beta: float) -> Tensor:
    """Eq. 8: push away from each teacher on current images, pull towards it on its stored images.

    s_current, s_replayed: one symmetric similarity per past task, each [t − 1].
    """
    return (s_current - beta * s_replayed).mean() / 2


def cosine_warmup(progress: float, start: float, end: float) -> float:
    """β of Eq. 5: half a cosine from `start` to `end`, as `progress` runs from 0 to 1."""
    return start + (end - start) * (1 - math.cos(math.pi * progress)) / 2


def discriminator_loss(same_logits: Tensor, different_logits: Tensor) -> Tensor:
    """Eq. 1: class 0 is "two views of one image", class 1 "views of different images".

    Each argument holds the discriminator's two logits for n such pairs, [n, 2].
    """
    same = -same_logits.log_softmax(dim=1)[:, 0].mean()
    different = -different_logits.log_softmax(dim=1)[:, 1].mean()
    return same + different


def simsiam_loss(p1: Tensor, p2: Tensor, z1: Tensor, z2: Tensor) -> Tensor:
    """SimSiam (Chen and He, 2021): each view's prediction p chases the other view's stopped z."""
    return -symmetric_similarity(p1, p2, z1, z2) / 2


def barlow_twins_loss(z1: Tensor, z2: Tensor, off_diagonal_weight: float = 0.005) -> Tensor:
    """Barlow Twins (Zbontar et al., 2021): bring the views' cross-correlation to the identity."""

    def standardise(z: Tensor) -> Tensor:
        centred = z - z.mean(dim=0)
        return centred / torch.sqrt(centred.square().mean(dim=0) + 1e-5)

    correlation = standardise(z1).T @ standardise(z2) / len(z1)
    diagonal = correlation.diagonal()
    invariance = (1 - diagonal).square().sum()
    redundancy = correlation.square().sum() - diagonal.square().sum()
    return invariance + off_diagonal_weight * redundancy
