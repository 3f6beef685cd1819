"""Image operations on a whole batch, with one parameter per image.

Images are float [N, C, H, W] in [0, 1], with one or three channels. The tests hold each operation to
torchvision's, which takes one parameter for the whole batch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def resized_crop(images: Tensor, boxes: Tensor, size: int, flip: Tensor | None = None, bicubic: bool = False) -> Tensor:
    """Cut a box (top, left, height, width) from each image, resize it, and mirror it on request."""
    top, left, height, width = boxes.unbind(dim=1)
    rows = _resampling_matrix(top, height, images.shape[2], size, bicubic)
    columns = _resampling_matrix(left, width, images.shape[3], size, bicubic)
    if flip is not None:
        columns = torch.where(flip[:, None, None], columns.flip(1), columns)
    crops = rows[:, None] @ images @ columns[:, None].mT
    return crops.clamp_(0, 1) if bicubic else crops


def _resampling_matrix(start: Tensor, length: Tensor, source: int, size: int, bicubic: bool) -> Tensor:
    """[N, size, source]: each output pixel as a weighted mean of the source pixels inside the crop."""
    start, length = start[:, None, None], length[:, None, None]
    step = length / size
    centres = start + step * (torch.arange(size, device=start.device)[:, None] + 0.5)
    pixels = torch.arange(source, device=start.device) + 0.5
    # The kernel widens when shrinking, which is what prevents aliasing.
    distance = (pixels - centres).abs_().div_(step.clamp(min=1))
    weights = _cubic(distance) if bicubic else (1 - distance).clamp_(min=0)
    weights *= ((pixels > start) & (pixels < start + length)).float()
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _cubic(d: Tensor) -> Tensor:
    """Keys' kernel with a = −½."""
    return torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2))


def greyscale(images: Tensor) -> Tensor:
    """[N, 1, H, W]"""
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _blend(images: Tensor, reference: Tensor, factor: Tensor) -> Tensor:
    factor = factor[:, None, None, None]
    return torch.addcmul((1 - factor) * reference, factor, images).clamp_(0, 1)


def adjust_brightness(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, images.new_zeros(()), factor)


def adjust_contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, greyscale(images).mean(dim=(1, 2, 3), keepdim=True), factor)


def adjust_saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, greyscale(images), factor)


def adjust_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate the hue. A pixel keeps its largest and smallest channel values, so only the hue is recomputed."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    scaled_hue = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    sixths = scaled_hue / chroma.clamp(min=1e-12) + 6 * turns[:, None, None, None]
    # Red, green and blue peak at 0, 2 and 4 sixths of a turn, and fade between 1 and 2 sixths away.
    offset = sixths - 2 * torch.arange(3, device=images.device)[:, None, None]
    distance = (offset - 6 * (offset / 6).round_()).abs_()
    return value - chroma * (distance - 1).clamp_(0, 1)


def colour_jitter(images: Tensor, amounts: Tensor, order: Tensor) -> Tensor:
    """Brightness, contrast, saturation and hue (operations 0 to 3), in each image's own order.

    amounts: [N, 4], one per operation. order: [N, 4] on the CPU; -1 means "do nothing at this turn".
    """
    operations = [adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue]
    if images.shape[1] == 1:
        operations = operations[:2]
    images = images.clone()
    for turn in order.unbind(dim=1):
        for index, operation in enumerate(operations):
            rows = (turn == index).nonzero()[:, 0].to(images.device)
            if len(rows):
                images[rows] = operation(images.index_select(0, rows), amounts[rows, index])
    return images


def gaussian_blur(images: Tensor, sigma: Tensor, kernel_size: int) -> Tensor:
    count, channels, height, width = images.shape
    radius = kernel_size // 2
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma[:, None]).square()).softmax(dim=1).repeat_interleave(channels, dim=0)
    # Every plane of every image becomes one group of a single convolution.
    planes = F.pad(images.reshape(1, -1, height, width), [radius] * 4, mode="reflect")
    planes = F.conv2d(planes, kernels[:, None, :, None], groups=count * channels)
    planes = F.conv2d(planes, kernels[:, None, None, :], groups=count * channels)
    return planes.reshape(images.shape)
