"""The baselines of the C²ASR paper, on numbers small enough to work by hand. PNN has its own file."""

from functools import cache

import pytest
import torch
from helpers import SPEC, TINY, learner_at_task, numbered, same_state, snapshot
from torch import nn

import c2asr_lib as cl
from c2asr_lib.buffers.gss import DiverseMemory, redundancy
from c2asr_lib.methods import find_method
from c2asr_lib.methods.agem import project
from c2asr_lib.models import Encoder
from c2asr_lib.models.vectors import gradient, set_gradient
from c2asr_lib.objectives import OBJECTIVES, Output, Supervised
from c2asr_lib.training.resolve import configure

QUICK = {"displacement": 0, "stop_after": 3}


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected, dtype=actual.dtype), atol=1e-6, rtol=1e-5)


def with_slopes(*slopes):
    """A batch in which row i makes the `Plane` objective's gradient `slopes[i]`."""
    return numbered(len(slopes)).with_extra(slope=torch.tensor(slopes, dtype=torch.float))


class Plane(Supervised):
    """Two weights θ, from 0, and the loss slope·θ. Memory keeps no slopes, so stored rows have (0, 1)."""

    def build_encoder(self, backbone):
        line = nn.Linear(2, 1, bias=False)
        nn.init.zeros_(line.weight)
        return Encoder(line, nn.Identity(), 2)

    def forward(self, views, batch):
        return Output(self.encoder.backbone(batch.extra.get("slope", torch.tensor([[0.0, 1.0]]))).mean(), (), ())


@pytest.fixture
def on_a_plane(monkeypatch):
    monkeypatch.setitem(OBJECTIVES, "supervised", Plane)

    def build(method, **changes):
        plain = {"objective": "supervised", "optimizer": "sgd", "lr": 0.1, "momentum": 0, "weight_decay": 0}
        learner = find_method(method)(configure(method, "lesson", TINY | plain | changes), SPEC)
        return learner, learner.objective.encoder.backbone.weight.detach()[0]

    return build


def inputs_of(module):
    calls = []
    module.register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    return calls


def outputs_of(module):
    calls = []
    module.register_forward_hook(lambda _, arguments, output: calls.append(output))
    return calls


def filled(*values, rows=2):
    """For each value, a view of `rows` images that hold nothing else."""
    return tuple(torch.full((rows, 1, 12, 12), float(value)) for value in values)


# LUMP


@pytest.mark.parametrize(("fresh_views", "expected"), [(False, (16, 4)), (True, (10, 14))])
def test_lump_mixes_both_views_by_one_share(monkeypatch, fresh_views, expected):
    learner, stream = learner_at_task("lump", 0, **QUICK, mixup_alpha=0.3, fresh_views=fresh_views)
    views = iter([filled(1, 2), filled(4, 10, rows=3), filled(12, 46 / 3, rows=3)])
    learner.objective.views = lambda batch: next(views)
    learner.objective.replay_view = lambda batch: filled(20, rows=len(batch))[0]
    draws = []

    def quarter(beta):
        draws.append((float(beta.concentration0), float(beta.concentration1)))
        return torch.tensor(0.25)

    monkeypatch.setattr(torch.distributions.Beta, "sample", quarter)
    calls = inputs_of(learner.objective)
    learner.loss(stream.stages[0][:2], 0.0)
    terms = learner.loss(stream.stages[0][2:5], 0.0)  # three rows, from a memory of two

    # Nothing to mix at first. Then ¼·4 + ¾·20 and ¼·10 + ¾·2, or with fresh partners ¼·4 + ¾·12 and ¼·10 + ¾·46/3.
    torch.testing.assert_close(calls[0][0], filled(1, 2))
    torch.testing.assert_close(calls[1][0], filled(*expected, rows=3))
    assert draws == [pytest.approx((0.3, 0.3))]
    assert list(terms) == ["ssl"]
    stored = learner.memory.contents()
    assert torch.equal(stored.images, stream.stages[0].images[:5])
    assert stored.extra["view"][:, 0, 0, 0].tolist() == [2, 2, 10, 10, 10]  # second views, unmixed


@pytest.mark.parametrize("method", ["lump", "der"])
def test_every_image_of_every_epoch_is_offered_to_the_reservoir(method):
    assert cl.run(method, progress=False, **TINY | QUICK).learner.memory.offered == 3 * 2 * 20


# DER


@pytest.mark.parametrize(("objective", "dim"), [("simsiam", 32), ("supervised", 20)])
def test_der_adds_the_weighted_mean_square_and_no_label_term(objective, dim):
    learner, stream = learner_at_task("der", 0, **QUICK, objective=objective, response_weight=0.5)
    encoder, data = learner.objective.encoder, stream.stages[0]
    last = encoder.projector if objective == "supervised" else encoder.backbone.stages[-1][1]
    nn.init.zeros_(last.weight)
    nn.init.ones_(last.bias)  # every response is now 1
    stored = torch.ones(2, dim)
    stored[0, : dim // 2] = 5
    learner.memory.add(data[:2].with_extra(response=stored))
    terms = learner.loss(data[2:6], 0.0)
    assert list(terms) == [learner.objective.term, "response"]
    assert terms["response"].item() == pytest.approx(0.5 * 4**2 / 4)  # a quarter of the entries are 4 away
    (slope,) = torch.autograd.grad(terms["response"], last.bias)
    close(slope, [0.5 * 2 * -4 / (2 * dim)] * (dim // 2) + [0] * (dim // 2))


@pytest.mark.parametrize(("objective", "part"), [("simsiam", 0), ("supervised", 1)])
def test_der_stores_the_first_views_response_from_before_the_update_and_never_refreshes_it(objective, part):
    learner, stream = learner_at_task("der", 0, **QUICK, objective=objective)
    passes, data = outputs_of(learner.objective.encoder), stream.stages[0]
    learner.observe(data[:4], 0.0)
    learner.observe(data[4:8], 0.0)
    assert torch.equal(learner.memory.contents().extra["response"][:4], passes[0][part])
    assert torch.equal(learner.memory.contents().images, data.images[:8])


@pytest.mark.parametrize(
    ("method", "changes", "key", "expected"),
    [
        ("der", {}, "response_weight", 0.1),
        ("der", {"objective": "supervised"}, "response_weight", 0.3),
        ("der", {"objective": "supervised", "dataset": "cifar100"}, "response_weight", 0.3),
        ("der", {"objective": "supervised", "dataset": "tinyimagenet"}, "response_weight", 0.1),
        ("si", {}, "penalty_weight", 100),
        ("si", {"objective": "supervised"}, "penalty_weight", 0.5),
        ("lump", {}, "mixup_alpha", 0.4),
        ("cassle", {}, "distillation_weight", 1),
        ("gss", {}, "comparisons", 10),
    ],
)
def test_defaults_at_the_papers_size(method, changes, key, expected):
    assert configure(method, "paper", changes).settings[key] == expected


# SI


def test_si_over_two_tasks(on_a_plane):
    learner, theta = on_a_plane("si", momentum=0.5, penalty_weight=2, damping=1)
    # The slope 4 is clipped to 1 for the step, so Δθ = (−0.05, −0.1), and with momentum (−0.075, −0.15).
    for _ in range(2):
        assert learner.observe(with_slopes((0.5, 4)), 0.0)["penalty"] == 0
    close(theta, [-0.125, -0.25])
    close(learner.credit, [0.0625, 1.0])  # lr·g² would give (0.05, 3.2)
    learner.end_task(0, None)
    close(learner.importance, [0.0625 / 1.015625, 1 / 1.0625])  # 0.0615385, 0.9411765
    close(learner.anchor, [-0.125, -0.25])
    close(learner.credit, [0, 0])

    learner.observe(with_slopes((-0.1, 0)), 0.0)  # momentum carries on: Δθ = (−0.0275, −0.075)
    terms = learner.observe(with_slopes((-0.1, 0.2)), 0.0)
    close(terms["penalty"].detach(), 2 * (0.0615385 * 0.0275**2 + 0.9411765 * 0.075**2))
    # The penalty's gradient, (−0.0067692, −0.2823529), pulls back: Δθ = (−0.0030731, −0.0292647).
    close(theta, [-0.1555731, -0.3542647])
    close(learner.credit, [-0.1 * 0.0305731, 0.2 * 0.0292647])  # the task's slopes only
    learner.end_task(1, None)
    # Negative credit counts for nothing, and the rest is added to the first task's.
    close(learner.importance, [0.0615385, 0.9411765 + 0.00585294 / (0.1042647**2 + 1)])


def test_si_damping(on_a_plane):
    learner, _ = on_a_plane("si", damping=0.01)
    learner.observe(with_slopes((1, 0)), 0.0)
    learner.end_task(0, None)
    close(learner.importance, [0.1 / (0.1**2 + 0.01), 0])


# 36 + 288 + 1152 + 4608 convolution weights and 120 of BatchNorm; the classifier has 32·20 + 20.
@pytest.mark.parametrize(("objective", "protected"), [("simsiam", 6204), ("byol", 6204), ("supervised", 6864)])
def test_si_protects_the_backbone_and_a_classifier_but_no_other_head(objective, protected):
    learner, _ = learner_at_task("si", 1, **QUICK, objective=objective)
    assert learner.importance.shape == (protected,)
    assert learner.importance.sum() > 0


# A-GEM


@pytest.mark.parametrize(
    ("g", "r", "expected"),
    [
        ((1, -2), (0, 1), (1, 0)),
        ((1, -2), (0, 5), (1, 0)),
        ((-3, 1), (1, 1), (-2, 2)),
        ((1, 2), (0, 1), (1, 2)),
        ((1, -2), (0, 0), (1, -2)),
    ],
)
def test_agem_projects_only_a_conflicting_gradient(g, r, expected):
    close(project(torch.tensor(g).float(), torch.tensor(r).float()), expected)


def test_agem_steps_along_the_projected_gradient(on_a_plane):
    learner, theta = on_a_plane("agem")
    learner.observe(with_slopes((1, -2)), 0.0)
    close(theta, [-0.1, 0.2])  # nothing is stored yet
    learner.end_task(0, numbered(3))
    assert learner.observe(with_slopes((1, -2)), 0.0)["projected"] == 1
    close(theta, [-0.2, 0.2])
    assert learner.observe(with_slopes((1, 2)), 0.0)["projected"] == 0
    close(theta, [-0.3, 0])


def test_agem_stores_a_random_share_of_each_tasks_own_raw_images():
    learner, stream = learner_at_task("agem", 2, **QUICK, memory_size=14)
    assert len(learner.memory) == 8  # ⌊14/3⌋ from each finished task
    for task in (0, 1):
        stored, data = learner.memory.contents(task), stream.stages[task]
        matches = (stored.images.flatten(1)[:, None] == data.images.flatten(1)).all(dim=2)
        rows = matches.nonzero()[:, 1]
        assert len(rows.unique()) == 4
        assert torch.equal(stored.labels, data.labels[rows])
        assert sorted(rows.tolist()) not in ([0, 1, 2, 3], [16, 17, 18, 19])


def test_a_gradient_vector_has_zeros_for_unused_weights_and_survives_channels_last():
    used = torch.zeros(1, 2, 1, 2).to(memory_format=torch.channels_last).requires_grad_()
    unused, slopes = torch.zeros(1, requires_grad=True), torch.tensor([[[[1.0, 2]], [[3, 4]]]])
    vector = gradient((used * slopes).sum(), [used, unused])
    assert vector.tolist() == [1, 2, 3, 4, 0]
    assert used.grad is None
    set_gradient([used, unused], vector)
    assert torch.equal(used.grad, slopes)
    assert used.grad.stride() == used.stride()  # a fused optimiser pairs them up in memory order


# GSS

GRADIENTS = torch.tensor([[1.0, 0], [0, 1], [3, 4], [-3, -4], [-4, -3], [-12, 5]])  # of the image numbered so


def offer(memory, *rows):
    memory.offer(numbered(6)[list(rows)], lambda batch: GRADIENTS[batch.labels].mean(dim=0))
    stored = memory.contents()
    assert torch.equal(stored.images[:, 0, 0, 0].long(), stored.labels)
    return stored.labels.tolist(), stored.extra["score"].tolist()


@pytest.mark.parametrize(("row", "expected"), [(0, 2), (2, 1.8), (3, 0.4), (5, 1 + 5 / 13)])
def test_gss_scores_by_the_largest_cosine(row, expected):
    assert redundancy(GRADIENTS[row], 7 * GRADIENTS[:2]) == pytest.approx(expected)


def test_gss_fills_free_slots_with_the_batchs_score():
    memory = DiverseMemory(4, SPEC, comparisons=10)
    assert offer(memory, 0, 1) == ([0, 1], pytest.approx([0.1, 0.1]))
    # The mean of (3, 4) and (−4, −3) is at 45° to (0, 1).
    assert offer(memory, 2, 4) == ([0, 1, 2, 4], pytest.approx([0.1, 0.1, 1.707107, 1.707107]))


def test_a_full_gss_memory_ignores_a_batch_that_scores_one_or_more():
    memory = DiverseMemory(2, SPEC, comparisons=10)
    offer(memory, 0, 1)
    for _ in range(100):  # image 3 alone would score 0.4, but this batch's mean, (1, 1⅓), scores 1.8
        assert offer(memory, 2, 2, 3)[0] == [0, 1]


def test_gss_picks_a_slot_by_its_score_and_replaces_it_by_the_odds():
    trials, replaced = 600, torch.zeros(2)
    for _ in range(trials):
        memory = DiverseMemory(2, SPEC, comparisons=10)
        offer(memory, 0, 1)
        memory.annotate(torch.arange(2), score=torch.tensor([0.4, 1.2]))
        replaced += torch.tensor(offer(memory, 3)[0]) == 3
    # The newcomer scores 0.4: ¼ · 0.4/0.8 for the first slot, and ¾ · 1.2/1.6 for the second.
    assert (replaced / trials).tolist() == pytest.approx([0.125, 0.5625], abs=0.06)


def test_gss_gives_a_winner_its_own_score_and_not_its_batchs():
    memory = DiverseMemory(2, SPEC, comparisons=10)
    offer(memory, 0, 1)
    memory.annotate(torch.arange(2), score=torch.tensor([1e6, 1e12]))  # sure to lose, the second slot first
    # Together (−3.5, −3.5), which scores 0.29.
    assert offer(memory, 3, 4) == ([4, 3], pytest.approx([0.4, 0.4]))


def test_gss_compares_with_no_more_images_than_it_is_told():
    memory, sizes = DiverseMemory(9, SPEC, comparisons=2), []
    offer(memory, 0, 1, 2, 3, 4)
    memory.offer(numbered(3), lambda batch: sizes.append(len(batch)) or torch.ones(2))
    assert sizes == [1, 1, 3]


def test_gss_trains_on_the_joined_batch_then_scores_plain_normalised_images_in_evaluation_mode():
    learner, stream = learner_at_task("gss", 1, **QUICK, comparisons=1)
    objective, batch, calls = learner.objective, stream.stages[1][:4], []
    objective.register_forward_pre_hook(lambda module, arguments: calls.append((module.training, *arguments)))
    at_step, bias = [], objective.encoder.projector.bias
    objective.after_step = lambda progress: at_step.extend([snapshot(objective), bias.grad.clone()])
    learner.observe(batch, 0.0)

    (training, (view,), rows), *scoring = calls
    assert training
    assert len(view) == 8
    assert torch.equal(rows.labels[:4], batch.labels)
    assert rows.task.tolist() == [1] * 4 + [0] * 4
    assert len(scoring) >= 2
    for training, (view,), rows in scoring:
        assert not training
        assert torch.equal(view, objective.augment.plain(rows.images))
    assert same_state(at_step[0], snapshot(objective))
    assert torch.equal(at_step[1], bias.grad)
    assert objective.training


# CaSSLe; test_objectives.py has its ℓ under each objective


def test_cassle_distils_the_same_views_through_the_last_tasks_encoder_with_batch_statistics():
    learner, stream = learner_at_task("cassle", 1, **QUICK, objective="simsiam", distillation_weight=3)
    batch, encoder = stream.stages[2], learner.objective.encoder
    learner.observe(stream.stages[1], 0.0)
    old, predictor = snapshot(encoder), learner.g
    learner.begin_task(2)
    learner.observe(batch, 0.0)

    views = learner.objective.views(batch)
    learner.objective.views = lambda batch: views
    terms = learner.loss(batch, 0.0)
    students = [predictor(encoder(view)[1]) for view in views]
    assert torch.autograd.grad(terms["distillation"], encoder.backbone.stem[0].weight)[0].any()
    encoder.load_state_dict(old)
    cosines = [torch.cosine_similarity(p, encoder(view)[1]).mean() for p, view in zip(students, views, strict=True)]
    torch.testing.assert_close(terms["distillation"], -3 * (cosines[0] + cosines[1]) / 2)


def test_cassle_has_no_teacher_on_the_first_task():
    learner, stream = learner_at_task("cassle", 0, **QUICK)
    assert list(learner.loss(stream.stages[0], 0.0)) == ["ssl"]


# None of them is finetuning in disguise


@cache
def trained(method, objective, **changes):
    """Weights only: a replay pass moves BatchNorm's running statistics even when its loss counts for nothing."""
    shared = {"objective": objective, "stop_after": 2, "optimizer": "sgd", "lr": 0.01, "progress": False}
    learner = cl.run(method, **TINY | QUICK | shared | changes).learner
    return nn.utils.parameters_to_vector(weight.contiguous() for weight in learner.objective.parameters())


@pytest.mark.parametrize(
    ("method", "objective", "on", "off"),
    [
        ("lump", "simsiam", {}, {"memory_size": 0}),
        ("der", "simsiam", {"response_weight": 1}, {"response_weight": 0}),
        ("der", "supervised", {"response_weight": 1}, {"response_weight": 0}),
        ("cassle", "simsiam", {"distillation_weight": 1}, {"distillation_weight": 0}),
        ("cassle", "moco", {"distillation_weight": 1}, {"distillation_weight": 0}),
        ("gss", "supervised", {}, {"memory_size": 0}),
    ],
)
def test_a_method_departs_from_finetuning_by_its_own_idea_and_nothing_else(method, objective, on, off):
    finetuned = trained("finetune", objective)
    assert (trained(method, objective, **on) - finetuned).abs().max() > 1e-4
    assert torch.equal(trained(method, objective, **off), finetuned)


def test_agem_departs_from_finetuning_only_once_it_has_a_memory():
    assert torch.equal(trained("agem", "supervised", stop_after=1), trained("finetune", "supervised", stop_after=1))
    assert (trained("agem", "supervised") - trained("finetune", "supervised")).abs().max() > 1e-4


def test_sis_penalty_holds_the_weights_nearer_to_where_the_first_task_left_them():
    # Against c = 0 and not against finetuning, from which clipping alone would set it apart.
    anchor = trained("si", "supervised", penalty_weight=0, stop_after=1)
    free, held = ((trained("si", "supervised", penalty_weight=c) - anchor).norm() for c in (0, 1e5))
    assert held < 0.9 * free
