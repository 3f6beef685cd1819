"""DualNet: its network, its two phases and its soft labels."""

import copy
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from helpers import same_state, snapshot
from hypothesis import given
from hypothesis import strategies as st
from online_helpers import (
    SETTINGS,
    SPEC,
    VARIANTS,
    build,
    cross_entropy,
    descend,
    fingerprints,
    finish_task,
    forward,
    own_logits,
    random_batch,
    spy,
    weights,
)
from pytest import approx
from torch import nn
from torch.testing import assert_close
from torchvision.models import resnet18

from c2asr_lib.data import UNLABELLED, Spec
from c2asr_lib.losses import barlow_twins_loss, soft_label_loss
from c2asr_lib.methods import find_method
from c2asr_lib.models import FastSlow, Shape
from c2asr_lib.online.slow import look_ahead
from c2asr_lib.training.resolve import configure

Z_A, Z_B = torch.tensor([[[1, 2], [2, 0], [3, 1]], [[1, 0], [3, 1], [2, 2]]], dtype=torch.float64)
WHITE = torch.tensor([[1, 1], [1, -1], [-1, 1], [-1, -1]], dtype=torch.float64)


def count(module):
    return sum(weight.numel() for weight in module.parameters())


# The network


@pytest.mark.parametrize(
    ("width", "classes", "expected"),
    [(64, 85, [11_168_832, 1_552_896, 262_656, 43_605]), (20, 50, [1_093_140, 152_640, 82_432, 8_050])],
)
def test_parameter_counts(width, classes, expected):
    spec = Spec((3, 8, 8), ("a",) * classes, ((0,),), (0.5,) * 3, (0.5,) * 3)
    learner = find_method("dualnet")(configure("dualnet", "paper", {"width": width, "device": "cpu"}), spec)
    encoder = learner.objective.encoder
    parts = [encoder.backbone.slow, encoder.backbone.fast, learner.slow_learning.projector, encoder.projector]
    assert list(map(count, parts)) == expected
    assert count(learner) == sum(expected)


@pytest.mark.parametrize(("size", "sides"), [(84, [42, 21, 11, 6]), (32, [16, 8, 4, 2])])
def test_shapes_of_each_level(size, sides):
    levels = FastSlow(Shape("resnet18_pooled", 3, 2)).modulation(torch.rand(2, 3, size, size))
    for maps, channels, side in zip(levels, (2, 4, 8, 16), sides, strict=True):
        assert {tuple(one.shape) for one in maps} == {(2, channels, side, side)}


@given(st.sampled_from(["convnet", "resnet18", "resnet18_pooled"]), st.integers(8, 40))
def test_the_two_learners_fit_at_every_size(name, size):
    levels = FastSlow(Shape(name, 1, 1)).modulation(torch.rand(1, 1, size, size))
    assert all(h.shape == g.shape for h, g, _ in levels)


def test_the_network_is_torchvisions_resnet_rescaled_level_by_level():
    ours, theirs, images = FastSlow(Shape("resnet18_pooled", 3, 64)), resnet18(), torch.randn(3, 3, 21, 21)
    theirs.conv1, theirs.fc = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.slow.state_dict().values(), strict=True)))

    h, u = theirs.maxpool(theirs.bn1(theirs.conv1(images)).relu()), images
    for stage, block in zip((theirs.layer1, theirs.layer2, theirs.layer3, theirs.layer4), ours.fast, strict=True):
        h = stage(h)
        g = F.batch_norm(F.conv2d(u, block[0].weight, block[0].bias, padding=1), None, None, training=True)
        u = F.max_pool2d(g.relu(), 2, ceil_mode=True) * h
    assert_close(ours(images), u.mean(dim=(2, 3)), atol=1e-3, rtol=1e-3)


# The slow phase


@pytest.mark.parametrize(
    ("variant", "views", "expected"),
    [
        ("as_printed", (Z_A, Z_B), 2.504),
        ("as_released", (Z_A, Z_B), 2.224),
        ("as_printed", (WHITE, WHITE), 0),
        ("as_released", (WHITE, WHITE), 0.125),
    ],
)
def test_barlow_twins_with_each_variants_divisor(variant, views, expected, monkeypatch):
    assert barlow_twins_loss(*views, 0.002, 1e-8, variant == "as_released").item() == approx(expected, abs=1e-6)
    learner = build("dualnet", variant=variant)
    monkeypatch.setattr(learner.slow_learning, "project", lambda batch: [z.clone().requires_grad_() for z in views])
    assert learner.slow_phase(random_batch(learner, 0))["ssl"].item() == approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("beta", "rounds", "expected"),
    [
        (0.5, 1, [0.905, -1.81]),
        (0.5, 2, [0.819025, -1.63805]),
        (0.05, 1, [0.9905, -1.981]),
        (1, 1, [0.81, -1.62]),
        (0, 1, [1, -2]),
    ],
)
def test_look_ahead_on_a_bowl(beta, rounds, expected):
    phi = nn.Parameter(torch.tensor([1, -2], dtype=torch.float64))
    optimizer = torch.optim.SGD([phi], 0.1)

    def take_step():
        optimizer.zero_grad()
        (phi.square().sum() / 2).backward()
        optimizer.step()

    for _ in range(rounds):
        look_ahead([phi], take_step, 2, beta)
    assert phi.tolist() == approx(expected, abs=1e-6)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_slow_phase_moves_all_of_the_slow_learner_and_nothing_else(variant):
    learner = build("dualnet", variant=variant, slow_lr=0.01, slow_momentum=0.9, slow_weight_decay=0.1)
    finish_task(learner, 0)  # leaves gradients on the fast learner
    encoder = learner.objective.encoder
    still, moving = [encoder.backbone.fast, encoder.projector, learner.memory], learner.slow_learning
    before, slow_before = list(map(snapshot, still)), snapshot(moving)
    learner.slow_phase(random_batch(learner, 1))
    assert all(map(same_state, before, map(snapshot, still)))
    assert moving.slow is encoder.backbone.slow
    assert not any(torch.equal(value, slow_before[name]) for name, value in snapshot(moving).items())


@pytest.mark.parametrize(("variant", "statistics_share"), [("as_released", 0.25), ("as_printed", 1.0)])
def test_only_the_released_look_ahead_blends_batchnorm_statistics(variant, statistics_share):
    moves = []
    for beta in (0.25, 1):
        learner = build("dualnet", variant=variant, slow_beta=beta, slow_lr=0.01)
        slow = learner.slow_learning
        start = weights(slow)
        learner.slow_phase(random_batch(learner, 0))
        moves.append(
            (weights(slow) - start, torch.cat([slow.slow.stem[1].running_mean, slow.projector[1].running_mean]))
        )
    assert_close(moves[0][0], 0.25 * moves[1][0])
    assert_close(moves[0][1], statistics_share * moves[1][1])


def test_a_slow_step_is_sgd_on_two_views_in_separate_passes(monkeypatch):
    learner = build("dualnet", variant="as_printed", slow_steps=2, slow_beta=1, slow_lr=0.01)
    slow, batch = learner.slow_learning, random_batch(learner, 0)
    a, b = torch.randn(2, 6, 1, 12, 12)
    monkeypatch.setattr(slow, "views", (lambda images: a, lambda images: b))
    reference = copy.deepcopy(nn.Sequential(slow.slow, slow.projector))
    for _ in range(2):
        correlation = torch.corrcoef(torch.cat([reference(a), reference(b)], dim=1).T)[:16, 16:]
        loss = (torch.where(torch.eye(16) == 1, 1, 0.002) * (correlation - torch.eye(16)).square()).sum()
        descend(reference, loss, 0.01)
    learner.slow_phase(batch)
    assert_close(weights(slow), weights(reference), atol=1e-4, rtol=0)


def test_one_image_is_no_slow_step():
    learner = build("dualnet")
    before = snapshot(learner)
    assert learner.slow_phase(random_batch(learner, 0, count=1)) == {}
    assert same_state(before, snapshot(learner))


def test_a_batch_is_stored_then_learned_slowly_then_fast(monkeypatch):
    learner, order = build("dualnet", slow_rounds=3, slow_steps=2, steps=4), []
    monkeypatch.setattr(learner.memory, "add", lambda batch: order.append("store"))
    for name, optimizer in learner.optimizers.items():
        monkeypatch.setattr(optimizer, "step", lambda name=name: order.append(name))
    learner.observe(random_batch(learner, 0), 0.0)
    assert order == ["store", *["slow"] * 6, *["main"] * 4]
    assert learner.updates == 4


@pytest.mark.parametrize(
    ("changes", "pool"),
    [
        ({}, "old"),
        ({"setting": "task_free"}, "old new"),
        ({"variant": "as_printed"}, "old new"),
        ({"labelled_fraction": 0.25}, "old new"),
    ],
)
def test_what_the_slow_learner_sees(changes, pool, monkeypatch):
    learner = build("dualnet", **changes)
    calls = spy(monkeypatch, learner.slow_learning, "project")
    batches = {"old": finish_task(learner, 0), "new": random_batch(learner, 1)}
    assert set(fingerprints(calls[0][0])) == set(fingerprints(batches["old"]))
    learner.observe(batches["new"], 0.0)
    assert sorted(fingerprints(calls[-1][0])) == sorted(f for name in pool.split() for f in fingerprints(batches[name]))


def test_each_slow_step_draws_its_own_batch(monkeypatch):
    learner = build("dualnet", slow_batch_size=3, slow_rounds=2)
    finish_task(learner, 0, count=10)
    calls = spy(monkeypatch, learner.slow_learning, "project")
    learner.slow_phase(random_batch(learner, 1))
    assert [len(batch) for (batch,) in calls] == [3] * 4
    assert len({tuple(fingerprints(batch)) for (batch,) in calls}) == 4


def test_an_unlabelled_batch_gets_the_slow_phase_only(monkeypatch):
    learner = build("dualnet", labelled_fraction=0.1)
    old, new, encoder = finish_task(learner, 0), random_batch(learner, 1), learner.objective.encoder
    still = nn.ModuleList([encoder.backbone.fast, encoder.projector, learner.memory])
    before, slow_before = snapshot(still), weights(encoder.backbone.slow)
    calls = spy(monkeypatch, learner.slow_learning, "project")
    assert learner.observe(new.with_labels(torch.full((6,), UNLABELLED)), 0.0).keys() == {"ssl"}
    assert set(fingerprints(calls[0][0])) == {*fingerprints(old), *fingerprints(new)}
    assert same_state(before, snapshot(still))
    assert not torch.equal(slow_before, weights(encoder.backbone.slow))


# The fast phase


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        ("dualnet", {"soft_label_weight": 2, "temperature": 2}, 2.256116),
        ("derpp", {"logit_weight": 0.1, "label_weight": 1}, 2.229255),
    ],
)
@pytest.mark.parametrize("setting", SETTINGS)
def test_replay_losses_worked_by_hand(method, settings, expected, setting):
    # Three classes: a whole task-free dataset, or one task among others whose logits must not count.
    spec = SPEC if setting == "task_aware" else replace(SPEC, class_names=("a", "b", "c"), task_classes=((0, 1, 2),))
    learner = build(method, spec, setting=setting, **settings)
    classifier = learner.objective.encoder.projector
    classifier.weight.data.zero_()
    classifier.bias.data[:3], classifier.bias.data[3:] = 0, 7
    stored = torch.zeros(2, len(spec.class_names))
    stored[0, 0] = 2 * math.log(2)
    learner.memory.add(random_batch(learner, 0, count=2).with_extra(logits=stored))
    learner.begin_task(1)
    assert sum(learner.loss(random_batch(learner, 0), 0.0).values()).item() == approx(expected, abs=1e-6)


@given(st.integers(0, 1000), st.floats(0.5, 10))
def test_the_soft_label_loss_is_pytorchs_kl_without_a_temperature_factor(seed, tau):
    logits, stored = 3 * torch.randn(2, 4, 5, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    expected = F.kl_div((logits / tau).log_softmax(1), (stored / tau).softmax(1), reduction="batchmean")
    assert_close(soft_label_loss(logits, stored, tau), expected)


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_fast_phase_is_sgd_on_both_learners(setting, monkeypatch):
    learner = build("dualnet", setting=setting, slow_rounds=0, soft_label_weight=30, temperature=2, replay_size=99)
    finish_task(learner, 0)
    batch, old = random_batch(learner, 1), learner.memory.contents()
    old.extra["logits"] += torch.randn(6, 9)
    monkeypatch.setattr(learner, "recall", lambda n: old)
    reference, projector = copy.deepcopy(learner.objective.encoder), weights(learner.slow_learning.projector)
    for _ in range(2):
        new_logits, old_logits = forward(reference, batch.images), forward(reference, old.images)
        z, stored = (own_logits(x, old) if setting == "task_aware" else x for x in (old_logits, old.extra["logits"]))
        divergence = F.kl_div((z / 2).log_softmax(1), (stored / 2).softmax(1), reduction="batchmean")
        loss = cross_entropy(new_logits, batch, setting) + cross_entropy(old_logits, old, setting) + 30 * divergence
        descend(reference, loss, 0.03)
    learner.observe(batch, 0.0)
    assert_close(learner.objective.encoder.state_dict(), reference.state_dict(), atol=1e-4, rtol=1e-4)
    assert torch.equal(projector, weights(learner.slow_learning.projector))


# Soft labels


@pytest.mark.parametrize("variant", VARIANTS)
def test_soft_labels_are_stored_once_when_a_task_ends(variant):
    learner = build("dualnet", variant=variant)
    batch = random_batch(learner, 0)
    learner.observe(batch, 0.0)
    assert not learner.has_soft_label(learner.memory.contents()).any()

    reference = copy.deepcopy(learner.objective.encoder).train(variant == "as_released")
    before = snapshot(learner.objective)
    learner.end_task(0, batch)
    stored = learner.memory.contents(0).extra["logits"]
    assert_close(own_logits(stored, batch), own_logits(forward(reference, batch.images), batch))
    assert same_state(before, snapshot(learner.objective))
    assert all(module.training for module in learner.modules())

    learner.begin_task(1)
    finish_task(learner, 1)
    assert torch.equal(stored, learner.memory.contents(0).extra["logits"])
    assert learner.has_soft_label(learner.memory.contents()).all()


def test_released_task_free_soft_labels_come_in_chunks_of_64():
    learner = build("dualnet", setting="task_free", memory_size=70)
    batch = finish_task(learner, 0, count=70)
    expected = [forward(learner.objective.encoder, chunk) for chunk in batch.images.split(64)]
    assert_close(learner.memory.contents().extra["logits"], torch.cat(expected))


def test_an_entry_without_a_soft_label_adds_nothing_but_still_counts_as_a_row():
    learner = build("dualnet", variant="as_printed", soft_label_weight=2, temperature=2)
    learner.objective.encoder.projector.weight.data.zero_()
    learner.objective.encoder.projector.bias.data.zero_()
    stored = torch.zeros(2, 9)
    stored[:, 0] = 2 * math.log(2)
    learner.memory.add(random_batch(learner, 0, 2).with_extra(logits=stored, pending=torch.tensor([0, 1])))
    assert learner.loss(random_batch(learner, 0), 0.0)["soft_labels"].item() == approx(0.058892, abs=1e-6)


@pytest.mark.parametrize("stale", [True, False])
def test_only_the_switch_replays_an_evicted_images_logits(stale):
    learner = build("dualnet", setting="task_free", memory_size=3, stale_soft_labels=stale, soft_label_weight=1)
    finish_task(learner, 0)
    evicted = learner.memory.contents().extra["logits"]
    batch = random_batch(learner, 1, count=300)
    learner.remember(batch)
    held = learner.memory.contents()
    assert (held.labels >= 3).all()
    logits = forward(learner.objective.encoder, held.images)
    expected = F.kl_div((logits / 2).log_softmax(1), (evicted / 2).softmax(1), reduction="batchmean").item()
    assert expected > 1e-4
    assert learner.loss(batch[:4], 0.0)["soft_labels"].item() == approx(expected if stale else 0, abs=1e-6)


def test_stale_zeros_are_a_uniform_target_over_the_rows_own_classes():
    learner = build("dualnet", variant="as_printed", stale_soft_labels=True)
    learner.objective.encoder.projector.weight.data.zero_()
    learner.objective.encoder.projector.bias.data.zero_()
    learner.remember(batch := random_batch(learner, 0))
    assert learner.loss(batch, 0.0)["soft_labels"].item() == approx(0, abs=1e-6)


def test_printed_task_free_training_needs_no_task_boundary():
    told, untold = (build("dualnet", setting="task_free", variant="as_printed", memory_size=8) for _ in range(2))
    for task in range(3):
        batch = random_batch(told, task)
        told.begin_task(task)
        for learner in (told, untold):
            torch.manual_seed(task)
            learner.observe(batch, 0.0)
        told.end_task(task, batch)
    assert same_state(snapshot(told), snapshot(untold))

    held = untold.memory.contents()
    latest = held[(held.labels >= 6).nonzero()[:, 0]]
    assert len(latest)
    assert_close(latest.extra["logits"], forward(untold.objective.encoder.eval(), latest.images))
