"""The images that ship with the kit, and the one change that we make to them."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import KitError, notice
from ...support.files import bundled
from ..batch import Batch, Splits

_GARMENTS = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
CLASSES = (*"0123456789", *_GARMENTS)


def read(data_dir: Path | None = None) -> Splits:
    """The train and test splits, as published. They are part of the kit."""
    if data_dir is not None:
        notice(f"digits_fashion ships with the kit, so {data_dir} is not read. To use it, choose a dataset.")
    path = bundled("data") / "digits_fashion.npz"
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            train, test = (
                Batch(
                    torch.from_numpy(arrays[f"{split}_images"]),
                    torch.from_numpy(arrays[f"{split}_labels"]).long(),
                )
                for split in ("train", "test")
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise KitError(f"{path} is missing or damaged. Restore it from git, or reinstall the kit.") from None
    return Splits(train, test)


def displace(images: Tensor, strength: float, generator: torch.Generator) -> Tensor:
    """Shrink each image by its own random factor, and move it to a random place in its frame.

    The published images are centred and sized alike, so raw pixels already match well and an encoder has
    nothing to add. At strength 1 an image keeps 62% to 100% of its size and may stick out by 2 pixels.
    """
    count = len(images)
    zoom = 1 + 0.6 * strength * torch.rand(count, generator=generator)
    reach = zoom - 1 + strength / 7
    transform = torch.zeros(count, 2, 3)
    transform[:, 0, 0] = transform[:, 1, 1] = zoom
    transform[:, :, 2] = reach[:, None] * (2 * torch.rand(count, 2, generator=generator) - 1)
    grid = F.affine_grid(transform, list(images.shape), align_corners=False)
    return F.grid_sample(images.float(), grid, align_corners=False).round().to(torch.uint8)
