"""Storage and sampling, shared by every memory. A subclass adds the policy."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..data import Batch, Spec


class Memory(nn.Module):
    """Up to `capacity` unaugmented images, in registered buffers so that `state_dict()` holds everything.

    `extra` names further float columns, each with the shape of one entry.
    """

    images: Tensor
    labels: Tensor
    task: Tensor
    filled: Tensor

    def __init__(self, capacity: int, spec: Spec, extra: Mapping[str, tuple[int, ...]] | None = None) -> None:
        super().__init__()
        self.capacity = capacity
        self._extra_names = tuple(extra or ())
        self.register_buffer("images", torch.zeros(capacity, *spec.image_shape, dtype=torch.uint8))
        self.register_buffer("labels", torch.zeros(capacity, dtype=torch.long))
        self.register_buffer("task", torch.zeros(capacity, dtype=torch.long))
        self.register_buffer("filled", torch.zeros((), dtype=torch.long))
        for name, shape in (extra or {}).items():
            self.register_buffer(f"extra_{name}", torch.zeros(capacity, *shape))

    def __len__(self) -> int:
        return int(self.filled)

    def add(self, batch: Batch) -> None:
        """Offer images. The subclass decides which stay."""
        raise NotImplementedError

    def contents(self, task: int | None = None) -> Batch:
        """A copy of the stored rows, or of one task's, in slot order."""
        return self._storage()[self._slots(task)]

    def sample(self, n: int, task: int | None = None) -> Batch:
        """`n` rows without replacement, or all there are."""
        slots = self._slots(task)
        return self._storage()[slots[torch.randperm(len(slots))[:n]]]

    def write(self, slots: Tensor, batch: Batch) -> None:
        """For subclasses: put the rows of `batch` in `slots`, which must be distinct."""
        batch = batch.to(self.images.device)
        self.images[slots], self.labels[slots] = batch.images, batch.labels
        self.task[slots] = -1 if batch.task is None else batch.task
        for name, column in self._storage().extra.items():
            column[slots] = batch.extra[name].detach().to(column.dtype)

    def _storage(self) -> Batch:
        extra = {name: self.get_buffer(f"extra_{name}") for name in self._extra_names}
        return Batch(self.images, self.labels, task=self.task, extra=extra)

    def _slots(self, task: int | None) -> Tensor:
        if task is None:
            return torch.arange(len(self), device=self.task.device)
        return (self.task[: len(self)] == task).nonzero()[:, 0]
