"""ER, DER++, CTN and Offline, each against its update written out in plain PyTorch."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import same_state, snapshot
from online_helpers import (
    SETTINGS,
    SUPPORTED,
    VARIANTS,
    build,
    cross_entropy,
    descend,
    fingerprints,
    finish_task,
    forward,
    own_logits,
    random_batch,
    small_run,
    spy,
    weights,
)
from pytest import approx
from torch.testing import assert_close

from c2asr_lib import Batch, KitError
from c2asr_lib.methods import find_method
from c2asr_lib.models import Backbone, Controller, FastSlow, Shape
from c2asr_lib.models.controller import modulate
from c2asr_lib.online import SlowLearning


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_er_without_memory_is_plain_sgd(setting, variant):
    learner = build("er", setting=setting, variant=variant, memory_size=0, steps=2, lr=0.05)
    reference = copy.deepcopy(learner.objective.encoder)
    for task in range(2):
        batch = finish_task(learner, task)
        for _ in range(2):
            descend(reference, cross_entropy(forward(reference, batch.images), batch, setting), 0.05)
    assert_close(learner.objective.encoder.state_dict(), reference.state_dict())


@pytest.mark.parametrize("setting", SETTINGS)
def test_er_adds_the_replay_batchs_cross_entropy(setting):
    learner = build("er", setting=setting, steps=1, replay_size=99)
    old = Batch.cat([finish_task(learner, 0), finish_task(learner, 1)])
    batch, reference = random_batch(learner, 2), copy.deepcopy(learner.objective.encoder)
    replayed = old if setting == "task_aware" else Batch.cat([old, batch])
    loss = sum(cross_entropy(forward(reference, rows.images), rows, setting) for rows in (batch, replayed))
    descend(reference, loss, 0.03)
    learner.observe(batch, 0.0)
    assert_close(learner.objective.encoder.state_dict(), reference.state_dict())


@pytest.mark.parametrize("method", ["dualnet", "er", "derpp"])
@pytest.mark.parametrize(
    ("variant", "setting", "pools"),
    [
        ("as_released", "task_aware", [set(), {0}]),
        ("as_released", "task_free", [set(), {0, 1}]),
        ("as_printed", "task_aware", [{0}, {0, 1}]),
        ("as_printed", "task_free", [{0}, {0, 1}]),
    ],
)
def test_the_replay_pool_in_the_first_two_tasks(method, variant, setting, pools):
    learner = build(method, variant=variant, setting=setting)
    for task, pool in enumerate(pools):
        learner.begin_task(task)
        learner.remember(random_batch(learner, task))
        assert set((learner.recall(99).labels // 3).tolist()) == pool


@pytest.mark.parametrize(("method", "draws"), [("dualnet", 3), ("er", 3), ("derpp", 6), ("ctn", 6)])
def test_every_update_draws_its_own_replay(method, draws, monkeypatch):
    learner = build(method, steps=3, replay_size=4, **({"outer_steps": 2} if method == "ctn" else {}))
    finish_task(learner, 0, count=9)
    calls = spy(monkeypatch, learner, "classify")
    learner.observe(random_batch(learner, 1), 0.0)
    replayed = [tuple(fingerprints(rows)) for (rows,) in calls if (rows.task == 0).all()]
    assert list(map(len, replayed)) == [4] * draws
    assert len(set(replayed)) == draws


@pytest.mark.parametrize(("method", "setting"), SUPPORTED)
@pytest.mark.parametrize("variant", VARIANTS)
def test_no_method_is_finetuning_in_disguise(method, setting, variant):
    """The weights must depend on the stored labels, and on the stored logits where there are any."""
    learner = build(method, setting=setting, variant=variant, replay_size=99)
    finish_task(learner, 0)
    batch = random_batch(learner, 1)

    def weights_after(change):
        clone = copy.deepcopy(learner)
        change(clone.memory)
        torch.manual_seed(0)
        clone.observe(batch, 0.0)
        return weights(clone.objective)

    unchanged = weights_after(lambda memory: None)
    assert torch.equal(unchanged, weights_after(lambda memory: None))
    assert not torch.allclose(unchanged, weights_after(lambda memory: memory.labels.zero_()), atol=1e-4)
    if method != "er":
        assert not torch.allclose(unchanged, weights_after(lambda memory: memory.extra_logits[:, 0].add_(9)), atol=1e-4)


def test_derpp_stores_a_batch_afterwards_with_the_last_updates_logits():
    learner = build("derpp", setting="task_free", variant="as_printed", steps=2)
    batch, reference = random_batch(learner, 0), copy.deepcopy(learner.objective.encoder)
    descend(reference, F.cross_entropy(forward(reference, batch.images), batch.labels), 0.03)
    assert learner.observe(batch, 0.0).keys() == {"cross_entropy"}
    assert_close(learner.memory.contents().extra["logits"], forward(reference, batch.images))


def test_derpp_weighs_its_two_replay_batches_separately(monkeypatch):
    learner = build("derpp", logit_weight=0.5, label_weight=3)
    first, second = random_batch(learner, 0).with_extra(logits=torch.randn(6, 9)), random_batch(learner, 1)
    draws = iter([first, second])
    monkeypatch.setattr(learner, "recall", lambda n: next(draws))
    terms, encoder = learner.loss(random_batch(learner, 2), 0.0), learner.objective.encoder
    assert_close(terms["logits"], 0.5 * F.mse_loss(forward(encoder, first.images)[:, :3], first.extra["logits"][:, :3]))
    assert_close(terms["replay"], 3 * cross_entropy(forward(encoder, second.images), second, "task_aware"))


# CTN


def test_modulation_worked_by_hand():
    gamma, delta = torch.tensor([[3.0, 4]], requires_grad=True), torch.tensor([[0.0, 2]], requires_grad=True)
    modulated = modulate(torch.tensor([1.0, -2]).view(1, 2, 1, 1), gamma, delta)
    assert modulated.flatten().tolist() == approx([1.6, 0], abs=1e-6)
    modulated.sum().backward()
    # With the norms as constants, these are 1/5 and 1/2 on the one channel that passes its ReLU.
    assert [*gamma.grad[0].tolist(), *delta.grad[0].tolist()] == approx([0.2, 0, 0.5, 0])


def test_the_controllers_size_and_its_choice_by_row():
    assert len(weights(Controller(17, 512))) == 67_648
    controller, maps, tasks = Controller(3, 4), torch.randn(1, 4, 2, 2), torch.tensor([2, 0, 1])
    together = controller(maps.expand(3, -1, -1, -1), tasks)
    assert_close(together, torch.cat([controller(maps, task) for task in tasks.split(1)]))
    assert len(together.unique(dim=0)) == 3


@pytest.mark.parametrize("backbone", ["convnet", "resnet18_pooled"])
def test_only_ctns_feature_maps_keep_their_sign(backbone):
    images = torch.randn(4, 1, 12, 12)
    er, ctn = (build(method, backbone=backbone).objective.encoder.backbone for method in ("er", "ctn"))
    assert er.levels(images)[-1].min() == 0
    assert ctn.levels(images)[-1].min() < 0


def test_ctns_block_is_a_basic_block_before_its_last_relu():
    plain, signed = (Backbone(Shape("resnet18_pooled", 1, 2, rectified)) for rectified in (True, False))
    signed.load_state_dict(plain.state_dict())
    maps = torch.randn(3, 2, 8, 8)
    for stage in (0, 1):
        assert_close(signed.stages[stage][0](maps).relu(), plain.stages[stage][0](maps))


@pytest.mark.parametrize("scale", [1, 300])  # the larger classifier makes the outer gradient reach its clip
def test_ctns_bilevel_update(scale):
    settings = {"lr": 0.01 / scale**2, "controller_lr": 0.05, "soft_label_weight": 20, "temperature": 5}
    learner = build("ctn", steps=2, outer_steps=2, **settings)
    learner.objective.encoder.projector.weight.data *= scale
    first, batch = finish_task(learner, 0), random_batch(learner, 1)
    new, old, semantic = batch[1:], learner.memory.contents(), Batch.cat([first[:1], batch[:1]])
    assert fingerprints(old) == fingerprints(first[1:])
    base, controller = copy.deepcopy((learner.objective.encoder, learner.controller))

    def logits(rows):
        h = base.backbone.levels((rows.images / 255 - 0.5) / 0.5)[-1]
        return own_logits(base.projector(controller(h, rows.task).mean(dim=(2, 3))), rows)

    largest = 0
    for _ in range(2):
        for _ in range(2):
            loss, z = F.cross_entropy(logits(new), new.labels % 3), logits(old)
            target = (old.extra["logits"][:, :3] / 5).softmax(1)
            divergence = F.kl_div((z / 5).log_softmax(1), target, reduction="batchmean")
            descend(base, loss + F.cross_entropy(z, old.labels) + 20 * divergence, settings["lr"])
        loss = F.cross_entropy(logits(semantic), semantic.labels % 3)
        gradients = torch.autograd.grad(loss, list(controller.parameters()))
        for weight, gradient in zip(controller.parameters(), gradients, strict=True):
            weight.data -= 0.05 * (gradient / 2).clamp(-1, 1)
            largest = max(largest, gradient.abs().max() / 2)
    assert (largest > 1) == (scale > 1)

    learner.observe(batch, 0.0)
    assert_close(weights(learner.objective), weights(base), atol=2e-5, rtol=1e-5)
    assert_close(weights(learner.controller), weights(controller), atol=2e-5 * math.sqrt(scale), rtol=0)


def test_ctn_trains_on_a_semantic_image_only_once_it_is_evicted(monkeypatch):
    learner = build("ctn", steps=1, outer_steps=1)  # two semantic slots a task
    batches = [random_batch(learner, 0) for _ in range(4)]
    inner, firsts = spy(monkeypatch, learner, "update"), [fingerprints(batch)[0] for batch in batches]
    outer = spy(monkeypatch, learner, "classify")
    for step, batch in enumerate(batches):
        learner.observe(batch, 0.0)
        assert fingerprints(inner[-1][0]) == fingerprints(batch[1:]) + ([firsts[step - 2]] if step >= 2 else [])
        assert sorted(fingerprints(outer[-1][0])) == sorted(firsts[max(0, step - 1) : step + 1])
    assert not set(firsts) & set(fingerprints(learner.memory.contents()))

    learner.begin_epoch(1, batches[0])
    learner.observe(batches[3][[2, 0, 1]], 0.0)
    assert fingerprints(inner[-1][0]) == fingerprints(batches[3][[2, 1]])


def test_ctn_splits_fifty_slots_and_replays_at_most_one_finished_ring():
    learner = build("ctn", memory_size=150)
    assert (learner.semantic.ring_size, learner.memory.ring_size) == (10, 40)
    for task in range(3):
        learner.remember(random_batch(learner, task, count=45))
    assert len(learner.recall(64)) == 0
    learner.begin_task(2)
    replayed = learner.recall(64)
    assert (len(replayed), set(replayed.task.tolist())) == (40, {0, 1})


def test_ctn_predicts_with_the_task_it_is_given():
    learner = build("ctn").eval()
    batch = random_batch(learner, 0)
    assert not torch.allclose(learner.logits(batch), learner.logits(batch.with_task(1)))


# Offline


@pytest.mark.parametrize(
    ("network", "augment", "self_supervised"),
    [
        ("slow", False, False),
        ("slow", True, False),
        ("fast_slow", False, False),
        ("fast_slow", True, False),
        ("fast_slow", True, True),
    ],
)
def test_the_five_offline_models(network, augment, self_supervised, monkeypatch):
    supervised, slow = spy(monkeypatch, find_method("offline"), "classify"), spy(monkeypatch, SlowLearning, "project")
    result = small_run("offline", network=network, augment=augment, self_supervised=self_supervised, epochs=1)
    assert isinstance(result.learner.objective.encoder.backbone, FastSlow if network == "fast_slow" else Backbone)
    assert (len(result.accuracy_matrix), result.fm, result.learning_accuracy, result.updates) == (1, None, None, [8])
    assert len(result.accuracy_matrix[0]) == 3
    # Finetuning would meet one task at a time.
    assert len(supervised[0][1].task.unique()) > 1
    assert len({image for _, batch in supervised for image in fingerprints(batch)}) == 60
    assert [(len(batch), len(batch.task.unique())) for _, batch in slow] == [(32, 3)] * 16 * self_supervised


def test_offline_refuses_self_supervision_without_a_fast_learner():
    with pytest.raises(KitError, match="network=fast_slow"):
        build("offline", self_supervised=True)


@pytest.mark.parametrize("method", [*dict(SUPPORTED), "offline"])
@pytest.mark.parametrize("augment", [False, True])
def test_augmentation_is_redrawn_in_training_and_reaches_neither_memory_nor_scoring(method, augment):
    learner = build(method, augment=augment)
    batch = random_batch(learner, 0)
    assert torch.equal(learner.classify(batch), learner.classify(batch)) != augment
    learner.observe(batch, 0.0)
    if method != "offline":
        assert set(fingerprints(batch[1:])) <= set(fingerprints(learner.memory.contents()))
    learner.eval()
    before = snapshot(learner)
    assert torch.equal(learner.logits(batch), learner.logits(batch))
    assert same_state(before, snapshot(learner))
