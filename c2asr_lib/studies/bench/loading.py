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

LoadedViews = tuple[Tensor, list[int]]  # views as [views, images, C, H, W], and the images' rows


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
class InputRecipe:
    """One input of a step. Each pool is a list of rows and how many to draw, and each drawn row gives `views` views."""

    pools: Sequence[tuple[Sequence[int], int]]
    transform: Callable[[Image.Image], Tensor]
    views: int


class WorkerGate:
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


class StepInputs(IterableDataset[list[LoadedViews]]):
    """Yields each step's inputs for ever. They include the replayed images, so that the workers augment those too."""

    def __init__(self, images: Tensor, recipes: Sequence[InputRecipe]) -> None:
        self.pixels = images.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()
        self.recipes = recipes
        self.gate: WorkerGate | None = None

    def __iter__(self) -> Iterator[list[LoadedViews]]:
        while True:
            yield [self._load(recipe) for recipe in self.recipes]

    def _load(self, recipe: InputRecipe) -> LoadedViews:
        rows = [row for pool, count in recipe.pools for row in random.sample(pool, count)]
        per_image = []
        for row in rows:
            if self.gate:
                self.gate.wait()
            image = Image.fromarray(self.pixels[row])
            per_image.append([recipe.transform(image) for _ in range(recipe.views)])
        per_view = [view for views in zip(*per_image, strict=True) for view in views]
        return default_collate(per_view).unflatten(0, (recipe.views, len(rows))), rows


def start_loader(batches: StepInputs, workers: int, pinned: bool) -> Iterator[list[LoadedViews]]:
    """Gives `batches` a new, open gate, and starts the workers."""
    batches.gate = WorkerGate(workers) if workers else None
    options: dict[str, Any] = {"collate_fn": list, "worker_init_fn": exit_with_parent, "pin_memory": pinned}
    return iter(DataLoader(batches, batch_size=None, num_workers=workers, **options))


def exit_with_parent(worker: int = 0) -> None:
    """End this process when its parent ends. An idle side, or a worker at the gate, would otherwise wait for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
