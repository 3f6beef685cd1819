"""The plain loop's input: torchvision's transforms on one PIL image at a time, behind a DataLoader."""

import multiprocessing
import os
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torchvision import transforms  # on PIL images, quicker than transforms.v2

from ...data import Augment

Loaded = tuple[Tensor, list[int]]  # views as [views, images, C, H, W], and the images' rows


def random_view(augment: Augment) -> transforms.Compose:
    """The recipe of `augment`, for views too small to be blurred, without the steps that would change nothing."""
    coloured = len(augment.mean) == 3
    ranges = [augment.jitter_strength * spread for spread in augment.jitter_ranges]
    steps = [transforms.RandomResizedCrop(augment.size, scale=(augment.crop_min_area, 1))]
    if augment.flip_probability:
        steps.append(transforms.RandomHorizontalFlip(augment.flip_probability))
    steps.append(transforms.RandomApply([transforms.ColorJitter(*(ranges if coloured else ranges[:2]))], p=0.8))
    if coloured:
        steps.append(transforms.RandomGrayscale(p=0.2))
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(augment.mean, augment.std)])


def whole_view(augment: Augment) -> transforms.Compose:
    """The recipe of `augment.plain`."""
    steps = [transforms.Resize(augment.size), transforms.ToTensor(), transforms.Normalize(augment.mean, augment.std)]
    return transforms.Compose(steps)


@dataclass(frozen=True)
class Draw:
    """One input of a step: so many rows from each pool, and so many views of each row."""

    pools: Sequence[tuple[Sequence[int], int]]
    transform: Callable[[Image.Image], Tensor]
    views: int


class Gate:
    """Holds a loader's workers between images. Unlike an Event, it cannot hang when a waiting worker is killed."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.is_shut, self.wakings = multiprocessing.RawValue("b", False), multiprocessing.Semaphore(0)

    def shut(self) -> None:
        self.is_shut.value = True

    def open(self) -> None:
        self.is_shut.value = False
        for _ in range(self.workers):
            self.wakings.release()

    def wait(self) -> None:
        while self.is_shut.value:
            self.wakings.acquire()


class Batches(IterableDataset[list[Loaded]]):
    """Each step's inputs, without end. Replayed images come this way too, so that the workers augment them."""

    def __init__(self, images: Tensor, draws: Sequence[Draw]) -> None:
        self.pixels = images.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()
        self.draws = draws
        self.gate: Gate | None = None

    def __iter__(self) -> Iterator[list[Loaded]]:
        while True:
            yield [self._load(draw) for draw in self.draws]

    def _load(self, draw: Draw) -> Loaded:
        rows = [row for pool, count in draw.pools for row in random.sample(pool, count)]
        per_image = []
        for row in rows:
            if self.gate:
                self.gate.wait()
            image = Image.fromarray(self.pixels[row])
            per_image.append([draw.transform(image) for _ in range(draw.views)])
        per_view = [view for views in zip(*per_image, strict=True) for view in views]
        return default_collate(per_view).unflatten(0, (draw.views, len(rows))), rows


def start_loader(batches: Batches, workers: int, pinned: bool) -> Iterator[list[Loaded]]:
    """It gives `batches` a new gate, which is open."""
    batches.gate = Gate(workers) if workers else None
    options: dict[str, Any] = {"collate_fn": _as_it_is, "worker_init_fn": _leave_with_parent, "pin_memory": pinned}
    return iter(DataLoader(batches, batch_size=None, num_workers=workers, **options))


def _as_it_is(inputs: Any) -> Any:
    return inputs


def _leave_with_parent(worker: int) -> None:
    """A worker that waits at the gate would otherwise outlive a side that crashed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
