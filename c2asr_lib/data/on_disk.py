"""Images that stay in a memory-mapped file until someone looks at them."""

import mmap
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..support.hardware import CPU

Rows = Tensor | slice | list[int]

_IMAGES_PER_READ = 256
_CAN_LET_GO = hasattr(mmap, "MADV_DONTNEED")  # not on Windows


@dataclass(frozen=True, eq=False)
class ImagesOnDisk:
    """Some rows of a large array. Choosing among them, or moving them to a device, reads nothing."""

    array: np.ndarray  # uint8 [N, H, W, C], as image files and their publishers' arrays have it
    rows: Tensor  # int64, on the CPU
    device: torch.device = CPU

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Rows) -> "ImagesOnDisk":
        return replace(self, rows=self.rows[rows.cpu() if isinstance(rows, Tensor) else rows])

    @property
    def shape(self) -> tuple[int, ...]:
        _, height, width, channels = self.array.shape
        return len(self), channels, height, width

    def to(self, device: torch.device) -> "ImagesOnDisk":
        return replace(self, device=device)

    def read(self) -> Tensor:
        """Reads a few images at a time, so that a whole task is never in memory twice."""
        images = torch.empty(self.shape, dtype=torch.uint8, device=self.device)
        for piece, rows in zip(images.split(_IMAGES_PER_READ), self.rows.split(_IMAGES_PER_READ), strict=True):
            pixels = torch.from_numpy(np.asarray(self.array[rows.numpy()]))
            piece.copy_(pixels.to(self.device).permute(0, 3, 1, 2))
            if isinstance(self.array, np.memmap) and isinstance(self.array.base, mmap.mmap) and _CAN_LET_GO:
                # The system still caches these pages, but no longer counts them as this job's memory.
                self.array.base.madvise(mmap.MADV_DONTNEED)
        return images
