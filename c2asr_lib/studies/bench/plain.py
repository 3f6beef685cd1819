"""Each step as it is usually written: the default layout, fp32 and default optimisers.

The layers and the loss formulae are the kit's own, so that the two sides compute the same thing. None of the kit's
training code runs here.
"""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ... import losses
from ...data import Batch
from ...stability import mismatch
from .loading import InputRecipe, LoadedViews, StepInputs, random_view, whole_view

PROGRESS = 0.5  # where in a task both sides' steps are taken


class FinetuneLoop:
    """Trains a learner's layers. `batches` yields the inputs of each step, and `step` learns from them."""

    def __init__(self, learner: Any, data: Batch) -> None:
        self.config, self.settings = learner.config, learner.settings
        self.objective = _in_default_layout(learner).objective
        self.optimizer = self.build_optimizer(self.objective.parameters())
        recipe = InputRecipe([(range(len(data)), self.config.batch_size)], random_view(self.objective.augment), views=2)
        self.batches = StepInputs(data.images, [recipe])

    def build_optimizer(self, weights: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        config = self.config
        if config.optimizer == "adamw":
            return torch.optim.AdamW(weights, config.lr, weight_decay=config.weight_decay)
        return torch.optim.SGD(weights, config.lr, config.momentum, weight_decay=config.weight_decay)

    def step(self, inputs: list[LoadedViews]) -> Tensor:
        [(views, _)] = inputs
        return _descend(self.optimizer, self.ssl_loss(*map(self.project, views)))

    def project(self, views: Tensor) -> Tensor:
        return _project(self.objective.encoder, views)

    def ssl_loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        if self.config.objective == "barlow":
            return losses.barlow_twins_loss(z1, z2, self.config.barlow_lambda)
        return losses.simsiam_loss(self.objective.predictor(z1), self.objective.predictor(z2), z1, z2)


class C2ASRLoop(FinetuneLoop):
    """Like the kit, it passes each view through the student once, and runs each teacher once without gradients."""

    def __init__(self, learner: Any, data: Batch) -> None:
        super().__init__(learner, data)
        self.h, self.discriminator = learner.h, learner.discriminator
        self.teachers = [teacher.network for teacher in learner.teachers]
        self.optimizer.add_param_group({"params": self.h.parameters()})
        self.discriminator_optimizer = torch.optim.Adam(self.discriminator.parameters(), self.settings.discriminator_lr)

        rows = _with_memory(data, learner)
        *slices, current = (_rows_of(rows, task) for task in range(len(self.teachers) + 1))
        self.sizes = [min(len(pool), max(1, self.config.batch_size // len(slices))) for pool in slices]
        pools = [(current, self.config.batch_size), *zip(slices, self.sizes, strict=True)]
        self.batches = StepInputs(rows.images, [InputRecipe(pools, random_view(self.objective.augment), views=2)])

    def step(self, inputs: list[LoadedViews]) -> Tensor:
        [((x1, x2), _)] = inputs
        settings, n = self.settings, self.config.batch_size
        z1, z2 = self.project(x1), self.project(x2)
        a1, a2 = self.h(z1), self.h(z2)
        pushed, pulled = [], []
        runs = torch.arange(sum(self.sizes), device=x1.device).split(self.sizes)
        for teacher, run in zip(self.teachers, runs, strict=True):
            new, old = run % n, run + n
            with torch.no_grad():
                y = _project(teacher, torch.cat([x1[new], x2[new], x1[old], x2[old]])).chunk(4)
            pushed.append(losses.symmetric_similarity(a1[new], a2[new], y[0], y[1]))
            pulled.append(losses.symmetric_similarity(a1[old], a2[old], y[2], y[3]))
        beta = losses.cosine_warmup(PROGRESS, settings.beta_start, settings.beta_end)
        continuity = losses.continuity_loss(torch.stack(pushed), torch.stack(pulled), beta)
        loss = _descend(self.optimizer, self.ssl_loss(z1[:n], z2[:n]) + settings.continuity_weight * continuity)

        z1, z2 = z1[:n].detach(), z2[:n].detach()
        same, different = self.discriminator(z1, z2), self.discriminator(z1, mismatch(z2))
        return loss + _descend(self.discriminator_optimizer, losses.discriminator_loss(same, different))


class StabilityLoop:
    """Each of the 2m views is encoded once, and then all m × m pairs are concatenated for the discriminator."""

    def __init__(self, learner: Any, data: Batch) -> None:
        self.encoder = _in_default_layout(learner).objective.encoder.eval()
        self.discriminator, self.m = learner.discriminator, learner.settings.stability_views
        pools = [(range(len(data)), learner.config.batch_size)]
        self.batches = StepInputs(data.images, [InputRecipe(pools, random_view(learner.objective.augment), 2 * self.m)])

    @torch.no_grad()
    def step(self, inputs: list[LoadedViews]) -> Tensor:
        [(views, _)] = inputs
        z = _project(self.encoder, views.flatten(0, 1)).unflatten(0, (2 * self.m, -1))
        z = F.normalize(z, dim=-1) * z.shape[-1] ** 0.5
        pairs = torch.cat(torch.broadcast_tensors(z[: self.m, None], z[None, self.m :]), dim=-1)
        logits = self.discriminator.output(self.discriminator.hidden(pairs).relu_())
        return logits.softmax(dim=-1)[..., 0].mean(dim=(0, 1)).cpu()


class DualNetLoop(FinetuneLoop):
    """Task-aware DualNet, as its authors released it. It replays only past tasks, so it never writes to a memory."""

    def __init__(self, learner: Any, data: Batch) -> None:
        super().__init__(learner, data)
        settings, slow = self.settings, learner.slow_learning
        self.slow = nn.Sequential(slow.slow, slow.projector)
        self.slow_optimizer = torch.optim.SGD(
            self.slow.parameters(), settings.slow_lr, settings.slow_momentum, weight_decay=settings.slow_weight_decay
        )

        rows, stored = _with_memory(data, learner), len(learner.memory)
        self.labels, self.soft_labels = rows.labels.to(learner.device), learner.memory.contents().extra["logits"]
        self.ruled_out = ~self.objective.allowed(rows.to(learner.device))
        old, new, whole = range(stored), range(stored, len(rows)), whole_view(self.objective.augment)
        slow_pools = [(old, settings.slow_batch_size)] * (settings.slow_rounds * settings.slow_steps)
        recipes = [
            InputRecipe(slow_pools, random_view(slow.views[0]), views=2),
            InputRecipe([(new, self.config.batch_size)], whole, views=1),
            InputRecipe([(old, settings.replay_size)] * settings.steps, whole, views=1),
        ]
        self.batches = StepInputs(rows.images, recipes)

    def step(self, inputs: list[LoadedViews]) -> Tensor:
        """Returns the loss of the first fast update."""
        (slow_views, _), ((incoming,), rows), ((replayed,), replayed_rows) = inputs
        settings, fast_losses = self.settings, []
        for views in slow_views.chunk(settings.slow_rounds, dim=1):
            self.look_ahead(views)
        olds = torch.tensor(replayed_rows, device=incoming.device).chunk(settings.steps)
        new = torch.tensor(rows, device=incoming.device)
        for view, old in zip(replayed.chunk(settings.steps), olds, strict=True):
            loss = F.cross_entropy(self.classify(incoming, new), self.labels[new])
            logits, stored = self.classify(view, old), self.soft_labels[old].masked_fill(self.ruled_out[old], -1e4)
            loss = loss + F.cross_entropy(logits, self.labels[old])
            loss = loss + settings.soft_label_weight * losses.soft_label_loss(logits, stored, settings.temperature)
            fast_losses.append(_descend(self.optimizer, loss))
        return fast_losses[0]

    def look_ahead(self, views: Tensor) -> None:
        weights = [value for value in self.slow.state_dict().values() if value.is_floating_point()]
        start = [weight.clone() for weight in weights]
        for a, b in views.chunk(self.settings.slow_steps, dim=1):
            z_a, z_b = self.slow(a), self.slow(b)
            _descend(self.slow_optimizer, losses.barlow_twins_loss(z_a, z_b, self.config.barlow_lambda, 1e-8, True))
        for weight, before in zip(weights, start, strict=True):
            weight.lerp_(before, 1 - self.settings.slow_beta)

    def classify(self, view: Tensor, rows: Tensor) -> Tensor:
        return self.project(view).masked_fill(self.ruled_out[rows], -1e4)


LOOPS: dict[str, type[FinetuneLoop | StabilityLoop]] = {
    "finetune": FinetuneLoop,
    "c2asr": C2ASRLoop,
    "stability": StabilityLoop,
    "dualnet": DualNetLoop,
}


def _in_default_layout(learner: Any) -> Any:
    for weight in learner.parameters():
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    return learner


def _project(encoder: Any, views: Tensor) -> Tensor:
    return encoder.projector(encoder.backbone(views))


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def _with_memory(data: Batch, learner: Any) -> Batch:
    """The rows of the memory, followed by those of the current task."""
    return Batch.cat([learner.memory.contents().to(torch.device("cpu")), data])


def _rows_of(rows: Any, task: int) -> list[int]:
    return (rows.task == task).nonzero()[:, 0].tolist()
