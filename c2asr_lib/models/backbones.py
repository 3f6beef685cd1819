"""Images in, one feature vector per image out."""

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock


class Backbone(nn.Module):
    """A stem, a list of stages, and a mean over positions."""

    def __init__(self, stem: nn.Module, stages: list[nn.Module], dim: int) -> None:
        super().__init__()
        self.stem, self.stages, self.dim = stem, nn.Sequential(*stages), dim
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
                module.weight.data = module.weight.data.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return nn.functional.adaptive_avg_pool2d(self.stages(self.stem(images)), 1).flatten(1)


def _convolution(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _residual_stage(inputs: int, outputs: int, stride: int) -> nn.Module:
    shortcut = None
    if stride != 1:
        shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
    return nn.Sequential(BasicBlock(inputs, outputs, stride, shortcut), BasicBlock(outputs, outputs))


def build_backbone(name: str, channels: int, width: int) -> Backbone:
    """`resnet18` is the paper's: a 3×3 stem and no max-pool. `convnet` is ours: four plain convolutions."""
    stem = _convolution(channels, width, stride=1)
    widths = (width, 2 * width, 4 * width)
    if name == "convnet":
        stages = [_convolution(w, 2 * w, stride=2) for w in widths]
    else:
        stages = [
            _residual_stage(width, width, stride=1),
            *(_residual_stage(w, 2 * w, stride=2) for w in widths),
        ]
    return Backbone(stem, stages, dim=8 * width)
