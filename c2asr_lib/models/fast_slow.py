"""DualNet's network: a fast learner that rescales a slow learner's feature maps, level by level."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .backbones import LEVELS, Backbone, BatchNorm, Shape, spatial_mean


class FastSlow(nn.Module):
    """u₀ = x, and uₗ = gₗ(uₗ₋₁) ⊙ hₗ. The slow levels hₗ never read uₗ, and no task identity enters."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.slow = Backbone(shape)
        self.shape, self.dim = shape, self.slow.dim
        widths = [shape.channels, *(shape.width * 2**level for level in range(LEVELS))]
        blocks = (_fast_block(*pair, stride) for pair, stride in zip(pairwise(widths), shape.strides, strict=True))
        self.fast = nn.ModuleList(blocks)

    def modulation(self, images: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each level: the slow map h, the fast learner's gate g, and their product u."""
        levels, u = [], images
        for h, block in zip(self.slow.levels(images), self.fast, strict=True):
            g = block(u)
            u = g * h
            levels.append((h, g, u))
        return levels

    def forward(self, images: Tensor) -> Tensor:
        _, _, u = self.modulation(images)[-1]
        return spatial_mean(u)


def _fast_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
    convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last)
    # Rounding up matches the slow learner's strided convolutions at every image size.
    pool = nn.MaxPool2d(stride, ceil_mode=True) if stride > 1 else nn.Identity()
    return nn.Sequential(convolution, BatchNorm(outputs), nn.ReLU(inplace=True), pool)
