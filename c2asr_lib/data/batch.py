"""The records that the rest of the kit passes around."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of images: a minibatch, a whole split or a memory's contents."""

    images: Tensor  # uint8 [N, C, H, W], never augmented
    labels: Tensor  # int64 [N]
    _: KW_ONLY
    task: Tensor | None = None  # int64 [N], counted from 0
    extra: dict[str, Tensor] = field(default_factory=dict)  # further columns, each [N, ...]

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> "Batch":
        return self._map(lambda column: column[rows])

    def to(self, device: torch.device) -> "Batch":
        return self._map(lambda column: column.to(device))

    def with_extra(self, **columns: Tensor) -> "Batch":
        return replace(self, extra=self.extra | columns)

    @staticmethod
    def cat(batches: Sequence["Batch"]) -> "Batch":
        """The rows of all `batches`, with the columns that they all have."""
        tasks = [batch.task for batch in batches if batch.task is not None]
        shared = [name for name in batches[0].extra if all(name in batch.extra for batch in batches)]
        return Batch(
            torch.cat([batch.images for batch in batches]),
            torch.cat([batch.labels for batch in batches]),
            task=torch.cat(tasks) if len(tasks) == len(batches) else None,
            extra={name: torch.cat([batch.extra[name] for batch in batches]) for name in shared},
        )

    def _map(self, change: Callable[[Tensor], Any]) -> "Batch":
        return Batch(
            change(self.images),
            change(self.labels),
            task=None if self.task is None else change(self.task),
            extra={name: change(column) for name, column in self.extra.items()},
        )


@dataclass(frozen=True)
class Spec:
    """All that a learner is told in advance."""

    image_shape: tuple[int, ...]  # as stored: channels, height, width
    class_names: tuple[str, ...]
    tasks: int
    mean: tuple[float, ...]  # per channel, for normalising
    std: tuple[float, ...]
