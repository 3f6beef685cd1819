"""The window and padded crops, and bicubic resampling, against torchvision's."""

import itertools

import pytest
import torch
from torch.testing import assert_close
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as tv

from c2asr_lib.data import Augment, image_ops
from c2asr_lib.data.augment import draw_crop_boxes


@pytest.mark.parametrize(
    ("crop", "shape", "size", "padding", "window"),
    [
        ("window", (12, 11), 8, 0, (8, 8)),
        ("window", (6, 6), 8, 0, (6, 6)),  # too small for a window, so it is enlarged whole
        ("padded", (10, 10), 10, 4, (10, 10)),
        ("padded", (10, 10), 6, 4, (10, 10)),
    ],
)
def test_every_view_is_one_of_torchvisions_crops_and_all_of_them_come_up(crop, shape, size, padding, window):
    image = torch.randint(256, (3, *shape), dtype=torch.uint8)
    source = tv.pad(image, [padding]) / 255
    corners = itertools.product(*(range(side - cut + 1) for side, cut in zip(source.shape[1:], window, strict=True)))
    candidates = torch.stack([tv.resized_crop(source, *corner, *window, [size, size]) for corner in corners])

    augment = Augment(size, (0,) * 3, (1,) * 3, 0.2, 0.0, 1.0, crop=crop, recolour=False)
    views = augment(image.expand(40 * len(candidates), -1, -1, -1))
    nearest = torch.cdist(views.flatten(1), candidates.flatten(1)).argmin(dim=1)
    assert_close(views, candidates[nearest])
    counts = nearest.bincount(minlength=len(candidates))
    assert 15 < counts.min() <= counts.max() < 65  # four standard deviations


@pytest.mark.parametrize("size", [9, 32, 40])
def test_bicubic_resampling(size):
    images, boxes = torch.rand(8, 3, 32, 28), draw_crop_boxes(8, 32, 28, 0.1)
    expected = [
        tv.resized_crop(image, *box.int().tolist(), [size, size], InterpolationMode.BICUBIC).clamp(0, 1)
        for image, box in zip(images, boxes, strict=True)
    ]
    assert_close(image_ops.resized_crop(images, boxes, size, bicubic=True), torch.stack(expected), atol=1e-4, rtol=0)
