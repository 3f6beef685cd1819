"""The control that touches only BatchNorm's statistics."""

import pytest
import torch
from helpers import SPEC, TINY, numbered, same_state, snapshot
from resume_helpers import run
from torch import nn

from c2asr_lib import KitError
from c2asr_lib.methods import Recalibration
from c2asr_lib.models.freezing import freeze_statistics
from c2asr_lib.training.resolve import configure


def test_the_statistics_become_those_of_the_stored_images_of_every_task(monkeypatch):
    """Two images of value 1 and two of value 5 have mean 3, and unbiased variance 4 · 2² / 3."""
    learner = Recalibration(configure("recalibration", "lesson", TINY | {"memory_size": 4, "batch_size": 4}), SPEC)
    norm, frozen = nn.BatchNorm1d(1, momentum=0.3), nn.BatchNorm1d(1)
    freeze_statistics(frozen)
    frozen.running_mean.fill_(7)
    learner.objective.encoder.backbone = nn.Sequential(norm, frozen)
    monkeypatch.setattr(learner.objective, "views", lambda batch: (batch.images[:, 0, 0, :1].float(),) * 2)

    learner.end_task(0, numbered(6)[[1] * 9])
    learner.end_task(1, numbered(6)[[5] * 9])
    assert (norm.running_mean.item(), norm.running_var.item()) == pytest.approx((3, 16 / 3))
    assert (norm.momentum, frozen.running_mean.item()) == (0.3, 7)


def test_its_weights_are_finetunings_and_its_statistics_are_its_own():
    ours, plain = (run(method, None, stop_after=2) for method in ("recalibration", "finetune"))
    assert ours.images_backward == plain.images_backward
    assert all(map(torch.equal, ours.learner.parameters(), plain.learner.parameters()))
    assert not same_state(snapshot(ours.learner.objective), snapshot(plain.learner.objective))


def test_frozen_statistics_are_refused_and_not_passed_over():
    with pytest.raises(KitError, match="freeze_statistics=false"):
        configure("recalibration", "adapt", {})
