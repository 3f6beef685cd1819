"""The weights, memory and synthetic images that both sides start from."""

from typing import Any

import torch

from ...data import Batch, Spec, find_dataset, split_classes
from ...methods import find_method
from ...support.hardware import generator
from ...training.loop import build_learner
from ...training.resolve import configure
from .cases import BenchCase

_STORED_SHAPES = {"digits_fashion": (1, 28, 28), "cifar10": (3, 32, 32), "cifar100": (3, 32, 32)}
_BATCHES_PER_TASK = 10


def prepare(case: BenchCase, device: str) -> tuple[Any, Batch]:
    """A learner that has begun a new task after `case.past_tasks` earlier ones, and the new task's images."""
    method = "c2asr" if case.work == "stability" else case.work
    config = configure(method, case.preset, case.changes | {"device": device, "precision": case.precision})
    dataset, groups = find_dataset(config), tuple(map(tuple, split_classes(config)))
    spec = Spec(_STORED_SHAPES[config.dataset], dataset.class_names, groups, dataset.mean, dataset.std)
    learner: Any = build_learner(find_method(method), config, spec)
    noise = generator("bench")

    def begin(t: int) -> Batch:
        learner.begin_task(t)
        learner.adopt_new_modules()
        count = _BATCHES_PER_TASK * config.batch_size
        images = torch.randint(256, (count, *spec.image_shape), generator=noise, dtype=torch.uint8)
        labels = torch.tensor(groups[t])[torch.randint(len(groups[t]), (count,), generator=noise)]
        return Batch(images, labels).with_task(t)

    for t in range(case.past_tasks):
        data = begin(t)
        # What the methods keep beside an image: C²ASR its stability, and DualNet its soft label.
        score = torch.rand(len(data), generator=noise)
        logits = torch.randn(len(data), len(spec.class_names), generator=noise)
        learner.memory.add(data.with_extra(score=score, logits=logits))
    data = begin(case.past_tasks)
    return learner.train(), data
