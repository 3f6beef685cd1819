"""Augmentation stability: training the discriminator (Eq. 1), and scoring images with it (Eq. 3)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .errors import KitError
from .losses import discriminator_loss
from .models import Discriminator, evaluating

__all__ = ["Discriminator", "centrality", "mismatch", "score_images", "stability_score", "train_discriminator"]

_PIXELS_PER_PASS = 2**18  # keeps activations in the CPU's cache
_PIXELS_PER_GPU_PASS = 2**22  # a GPU would spend smaller passes waiting for the host


def mismatch(z: Tensor) -> Tensor:
    """The rows of `z` rolled by a random offset, so that none stays in its place."""
    return z.roll(int(torch.randint(1, len(z), ())), dims=0)


def stability_score(pair_logits: Tensor) -> Tensor:
    """Eq. 3: D's mean probability of "same" over the m × m pairs of each image's views.

    pair_logits: [n, m, m, 2]. Returns [n], in float64 because many scores are near 1.
    """
    p_same = pair_logits.cpu().double().softmax(dim=-1)[..., 0]
    return p_same.mean(dim=(1, 2))


def centrality(features: Tensor, labels: Tensor) -> Tensor:
    """The cosine between each row and the mean of its class's unit-length rows."""
    unit = F.normalize(features, dim=1)
    members = F.one_hot(labels.unique(return_inverse=True)[1]).to(unit.dtype)
    centres = F.normalize(members.T @ unit, dim=1)
    return (unit * (members @ centres)).sum(dim=1)


def train_discriminator(
    discriminator: Discriminator,
    optimizer: torch.optim.Optimizer,
    z1: Tensor,
    z2: Tensor,
) -> dict[str, Tensor]:
    """One step on Eq. 1. The inputs are detached, so the encoder gets no gradient."""
    if len(z1) < 2:
        raise KitError("To pair different images, a batch needs at least two.")
    z1, z2 = z1.detach(), z2.detach()
    same, different = discriminator(z1, z2), discriminator(z1, mismatch(z2))
    loss = discriminator_loss(same, different)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    correct = torch.cat([same.argmax(dim=1) == 0, different.argmax(dim=1) == 1])
    return {
        "discriminator_loss": loss.detach(),
        "discriminator_accuracy": 100 * correct.float().mean(),
    }


def score_images(
    images: Tensor, encoder: nn.Module, transform: Callable[[Tensor], Tensor], discriminator: Discriminator, m: int = 20
) -> Tensor:
    """Eq. 3 for every image, with the encoder in evaluation mode. `transform` makes a random view of one image."""
    device = discriminator.output.weight.device

    def embed_view(copies: Tensor) -> Tensor:
        return encoder(torch.stack([transform(image) for image in copies]).to(device))

    with evaluating(encoder):
        return score_views(images, embed_view, discriminator, m)


def score_views(images: Tensor, embed_view: Callable[[Tensor], Tensor], discriminator: Discriminator, m: int) -> Tensor:
    """The same, where `embed_view` draws a fresh view of each image in a batch, and encodes them."""
    pixels = _PIXELS_PER_PASS if discriminator.output.weight.is_cpu else _PIXELS_PER_GPU_PASS
    images_per_pass = max(1, pixels // (2 * m * images[0, 0].numel()))
    scores = []
    with evaluating(discriminator):
        for chunk in images.split(images_per_pass):
            z = embed_view(chunk.repeat_interleave(2 * m, dim=0)).unflatten(0, (len(chunk), 2 * m))
            scores.append(stability_score(discriminator.all_pairs(z[:, :m], z[:, m:])))
    return torch.cat(scores)
