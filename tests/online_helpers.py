"""What the tests of the DualNet paper's methods share."""

from itertools import product
from unittest.mock import patch

import torch
import torch.nn.functional as F

import c2asr_lib as cl
from c2asr_lib.data import Batch, Spec
from c2asr_lib.methods import find_method
from c2asr_lib.training.resolve import configure

# The `paper` preset, because nothing that is tuned for `lesson` reaches it. 3 tasks of 20 images: batches of 8, 8, 4.
SMALL = {
    "dataset": "digits_fashion",
    "stop_after": 3,
    "train_per_class": 4,
    "test_per_class": 4,
    "batch_size": 8,
    "backbone": "convnet",
    "width": 2,
    "image_size": 12,
    "knn_k": 3,
    "device": "cpu",
}
CONTINUAL = ("dualnet", "er", "derpp", "ctn")
VARIANTS = ("as_released", "as_printed")
SETTINGS = ("task_aware", "task_free")
SUPPORTED = [pair for pair in product(CONTINUAL, SETTINGS) if pair != ("ctn", "task_free")]
SPEC = Spec((1, 12, 12), tuple("abcdefghi"), ((0, 1, 2), (3, 4, 5), (6, 7, 8)), mean=(0.5,), std=(0.5,))


def small_settings(method, **changes):
    memory = {} if method == "offline" else {"memory_size": 30}
    slow = {"slow_rounds": 1} if method == "dualnet" else {}
    return SMALL | memory | slow | changes


# At `paper`, a throwaway learner is timed first. Its steps would show up among the calls that tests watch.
without_estimate = patch("c2asr_lib.training.preparing.estimate_seconds", lambda *arguments: 0)


@without_estimate
def small_run(method, **changes):
    return cl.run(method, "paper", progress=False, **small_settings(method, **changes))


def build(method, spec=SPEC, **changes):
    """A learner that has just begun the first task."""
    torch.manual_seed(0)
    learner = find_method(method)(configure(method, "paper", small_settings(method, **changes)), spec)
    learner.begin_task(0)
    learner.adopt_new_modules()
    return learner.train()


def random_batch(learner, task, count=6):
    """Images that all differ, with the task's labels in turn."""
    classes = torch.tensor(learner.spec.task_classes[task])
    images = torch.randint(256, (count, *learner.spec.image_shape), dtype=torch.uint8)
    batch = Batch(images, classes[torch.arange(count) % len(classes)])
    return batch.with_task(task if learner.config.setting == "task_aware" else None)


def finish_task(learner, task, count=6):
    """Learn one batch as the whole of a task, and begin the next. Returns the batch."""
    batch = random_batch(learner, task, count)
    learner.observe(batch, 0.0)
    learner.end_task(task, batch)
    learner.begin_task(task + 1)
    return batch


def forward(network, images):
    """The logits of an encoder for images that are already of the network's size."""
    return network((images / 255 - 0.5) / 0.5)[1]


def own_logits(logits, batch):
    """Each row's three logits, for `SPEC`'s tasks."""
    return logits.view(-1, 3, 3)[torch.arange(len(batch)), batch.labels // 3]


def cross_entropy(logits, batch, setting):
    if setting == "task_free":
        return F.cross_entropy(logits, batch.labels)
    return F.cross_entropy(own_logits(logits, batch), batch.labels % 3)


def descend(module, loss, lr):
    gradients = torch.autograd.grad(loss, list(module.parameters()))
    for weight, gradient in zip(module.parameters(), gradients, strict=True):
        weight.data -= lr * gradient


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def fingerprints(batch):
    return [image.numpy().tobytes() for image in batch.images]


def spy(monkeypatch, owner, name):
    """Let calls through, and list the positional arguments of each."""
    calls, original = [], getattr(owner, name)

    def listed(*arguments, **keywords):
        calls.append(arguments)
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, listed)
    return calls
