"""C²ASR: Contrastive Continuity on Augmentation Stability Rehearsal.

While training:  L = L_SSL + λ·L_C (Eq. 8), and beside it a discriminator learns Eq. 1.
After a task:    score its images (Eq. 3) and update the buffer (Algorithm 1).

docs/choices.md lists what the paper leaves open, and what we chose.
"""

from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ..buffers.asr import ASRMemory, RankRule
from ..buffers.memory import check_capacity
from ..config import Config, unless_zero
from ..continuity import teacher_similarities
from ..data import UNLABELLED, Batch, Spec, mixup, split_classes
from ..errors import KitError
from ..evaluation.correlates import stability_correlations
from ..evaluation.scorers import extract
from ..learner import Grid, Learner, Terms
from ..losses import continuity_loss, cosine_warmup
from ..models import Discriminator, Frozen, evaluating, mlp
from ..objectives import Views, find_objective
from ..stability import score_views, train_discriminator

_IN_CONTINUITY = unless_zero("continuity_weight")


class C2ASR(Learner):
    class Settings(Learner.Settings):
        # The three ideas
        stability_selection: bool = True
        attraction: Annotated[bool, _IN_CONTINUITY] = True
        repulsion: Annotated[bool, _IN_CONTINUITY] = True

        # The continuity loss
        continuity_weight: float = Field(1.0, ge=0)
        beta_start: Annotated[float, _IN_CONTINUITY, unless_zero("attraction")] = Field(1.0, ge=0)
        beta_end: Annotated[float, _IN_CONTINUITY, unless_zero("attraction")] = Field(2.0, ge=0)
        teachers: Literal["per_task", "latest"] = "per_task"
        replay_size: int | None = Field(None, ge=1)
        replay_in_ssl: bool = False
        mixup: bool = False
        mixup_alpha: Annotated[float, unless_zero("mixup")] = Field(0.4, gt=0)

        # The buffer
        stability_views: Annotated[int, unless_zero("stability_selection")] = Field(20, ge=1, le=200)
        rank_rule: RankRule = "even"
        discriminator_input: Literal["projection", "features"] = "projection"
        discriminator_hidden: int = Field(512, ge=1, le=16384)
        discriminator_lr: float = Field(1e-3, gt=0)

    needs = frozenset({"two_views"})
    stores_images = True
    tuned = {
        # A smaller batch and fewer epochs pay for the replay, so that as many images pass backward as in finetuning.
        "retention": {"simclr": {"continuity_weight": 5.0, "replay_size": 68, "batch_size": 143, "epochs": 29}},
        "adapt": {"simclr": {"continuity_weight": 0.2}},
    }

    @classmethod
    def defaults(cls, config: Config) -> dict[str, Any]:
        # Barlow Twins sums over dimensions while |L_C| ≤ 1 + β, so λ = 1 would barely act.
        defaults: dict[str, Any] = {"continuity_weight": 100.0 if config.objective == "barlow" else 1.0}
        if config.preset != "paper":
            defaults["discriminator_hidden"] = 256
        if config.dataset in ("cifar100", "tinyimagenet") and not config.settings["replay_in_ssl"]:
            defaults["mixup"] = True
        if config.preset == "lesson":
            defaults |= {"beta_start": 2.0, "beta_end": 4.0}  # tuned: docs/results.md
        if config.preset == "adapt":  # with the paper's 20 views, scoring would take longer than training
            defaults |= {"stability_views": 3, "replay_size": config.batch_size // 2}
        return defaults

    @classmethod
    def grid(cls, config: Config) -> Grid:
        return {"continuity_weight": (30, 100, 300) if config.objective == "barlow" else (0.2, 1, 5)}

    @classmethod
    def check(cls, config: Config) -> None:
        check_capacity(config.memory_size, len(split_classes(config)))
        find_objective(config.objective).require_criterion(config)
        if config.settings["mixup"] and config.settings["replay_in_ssl"]:
            raise KitError("mixup and replay_in_ssl both put stored images into the same loss. Choose one.")

    def __init__(self, config: Config, spec: Spec) -> None:
        super().__init__(config, spec)
        settings, encoder = self.settings, self.objective.encoder
        self.memory = ASRMemory(config.memory_size, spec, settings.rank_rule)
        self.teachers = nn.ModuleList()
        self.h = mlp(encoder.dim, config.projector_dim, encoder.dim)
        dim = encoder.dim if settings.discriminator_input == "projection" else encoder.backbone.dim
        self.discriminator = Discriminator(dim, settings.discriminator_hidden).to(self.device)
        self.optimizers["discriminator"] = torch.optim.Adam(
            self.discriminator.parameters(), settings.discriminator_lr, fused=True
        )
        self.scores = torch.empty(0)  # of the last finished task's images, in their order

    def cost_in_epochs(self) -> float:
        # In forward passes per image, an epoch costs 6, or 16 with replay and teachers; Eq. 3 costs 2m.
        training = self.config.epochs * (16 - 10 / self.spec.tasks)
        return (training + 2 * self.settings.stability_views * self.settings.stability_selection) / 6

    def begin_task(self, t: int) -> None:
        if t > 0:
            if self.settings.teachers == "latest":
                del self.teachers[:]
            self.teachers.append(Frozen(self.objective.encoder))

    def loss(self, batch: Batch, progress: float) -> Terms:
        objective, current = self.objective, slice(len(batch))
        views = objective.views(batch)
        replayed = self.memory.sample_per_task(self.settings.replay_size or self.config.batch_size)
        # Current and replayed rows share one pass, and so one set of BatchNorm statistics.
        rows, all_views = batch, views
        if replayed:
            rows = Batch.cat([batch, *replayed])
            stored_views = objective.views(rows[len(batch) :])
            all_views = tuple(torch.cat(pair) for pair in zip(views, stored_views, strict=True))
        features, z = objective.encode(all_views)
        self._discriminator_pair = [self._for_discriminator(features[v], z[v])[current].detach() for v in (0, 1)]

        if replayed and self.settings.mixup:
            terms = {"ssl": objective(self._mix_with_memory(views), batch).loss}
        elif self.settings.replay_in_ssl:
            terms = {"ssl": objective.criterion(z, all_views, rows)}
        else:
            terms = {"ssl": objective.criterion((z[0][current], z[1][current]), views, batch)}
        if replayed:
            terms["continuity"] = self._continuity(z, all_views, [len(group) for group in replayed], progress)
        return terms

    def observe(self, batch: Batch, progress: float) -> Terms:
        terms = super().observe(batch, progress)
        optimizer = self.optimizers["discriminator"]
        return terms | train_discriminator(self.discriminator, optimizer, *self._discriminator_pair)

    def end_task(self, t: int, data: Batch) -> None:
        # Under random scores, Algorithm 1 both admits and drops at random.
        self.scores = self.stability(data.images) if self.settings.stability_selection else torch.rand(len(data))
        self.memory.add(data.with_task(t).with_extra(score=self.scores))

    def diagnose(self, data: Batch) -> dict[str, float]:
        """The test of Figure 1. It reads the labels, and nothing is learned from it."""
        if not self.settings.stability_selection or len(self.scores) != len(data):
            return {}
        if not (known := data.labels != UNLABELLED).any():
            return {}
        return stability_correlations(self.scores[known.cpu()], extract(self.features, data[known]), data[known])

    def embed(self, views: Tensor) -> Tensor:
        """What the discriminator reads for these normalised views, computed in evaluation mode."""
        with evaluating(self.objective.encoder), self.autocast():
            return self._for_discriminator(*self.objective.encoder(views.to(self.device)))

    def stability(self, images: Tensor) -> Tensor:
        """Eq. 3 for each uint8 image."""
        return score_views(
            images.to(self.device),
            lambda copies: self.embed(self.objective.random_view(copies)),
            self.discriminator,
            self.settings.stability_views,
        )

    def _continuity(self, z: Views, views: Views, sizes: list[int], progress: float) -> Tensor:
        """λ·L_C. The rows of `z` and `views` are the current batch, then `sizes[τ]` rows from each slice."""
        settings = self.settings
        frozen = list(self.teachers) * (len(sizes) if settings.teachers == "latest" else 1)
        teachers = [partial(_projection, teacher) for teacher in frozen]
        push, pull = teacher_similarities([self.h(view).float() for view in z], views, teachers, sizes)
        beta = cosine_warmup(progress, settings.beta_start, settings.beta_end)
        self.log(cosine_current=push.mean() / 2, cosine_replayed=pull.mean() / 2, beta=beta)
        loss = continuity_loss(push * settings.repulsion, pull * settings.attraction, beta)
        return settings.continuity_weight * loss

    def _mix_with_memory(self, views: Views) -> Views:
        partners = self.memory.sample_exactly(len(views[0]))
        return mixup(views, self.objective.views(partners), self.settings.mixup_alpha)

    def _for_discriminator(self, features: Tensor, z: Tensor) -> Tensor:
        return z if self.settings.discriminator_input == "projection" else features


def _projection(encoder: nn.Module, views: Tensor) -> Tensor:
    return encoder(views)[1]
