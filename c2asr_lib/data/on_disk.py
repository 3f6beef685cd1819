"""Images that stay in a memory-mapped file until someone looks at them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..hardware import CPU

Rows = Tensor | slice | list[int]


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
        pixels = torch.from_numpy(np.asarray(self.array[self.rows.numpy()]))
        return pixels.to(self.device).permute(0, 3, 1, 2).contiguous()
