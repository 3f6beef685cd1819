"""The benchmark's plain loop is a fair rival: it does the kit's work, in the usual way."""

import pickle
from dataclasses import replace

import pytest
import torch
from helpers import snapshot
from torch import nn

from c2asr_lib.data import Augment, load_stream
from c2asr_lib.studies.bench import loading
from c2asr_lib.studies.bench.cases import CASES
from c2asr_lib.studies.bench.plain import LOOPS
from c2asr_lib.studies.bench.sides import KitSide, PlainSide
from c2asr_lib.studies.bench.workload import prepare

THREADS = torch.get_num_threads()
SMALL = {"width": 2, "projector_dim": 16, "image_size": 16, "batch_size": 8}
OWN = {
    "c2asr": {"discriminator_hidden": 8, "batch_size": 20},
    "stability": {"discriminator_hidden": 8, "stability_views": 3},
    "dualnet": {"slow_batch_size": 8, "slow_lr": 0.01, "slow_rounds": 2},
}


def small(name):
    case = CASES[name]
    return replace(case, changes=case.changes | SMALL | OWN.get(case.work, {}))


def twins(name):
    """The kit's side, and a second learner with the same state and its plain loop. No two teachers are alike."""
    kit, (learner, data) = KitSide(small(name), "cpu", THREADS), prepare(small(name), "cpu")
    for weight in kit.learner.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    learner.load_state_dict(kit.learner.state_dict())
    return kit, learner, LOOPS[kit.case.work](learner, data)


def record(monkeypatch, owner, name):
    """The first argument and the result of each call from now on."""
    calls, original = [], getattr(owner, name)

    def recording(self, first, *others, **named):
        calls.append((first, original(self, first, *others, **named)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, recording)
    return calls


def as_loaded(loop, *views):
    """The kit's views, once it is clear that the plain loader gives as many, and of the same size."""
    assert [loaded.shape for loaded, _ in next(iter(loop.batches))] == [view.shape for view in views]
    return [view.contiguous() for view in views]


def paired(calls):
    return torch.cat([views.unflatten(0, (2, -1)) for _, views in calls], dim=1)


def assert_same_update(kit, plain, before):
    assert not all(torch.equal(before[name], weight) for name, weight in plain.named_parameters())
    for (name, ours), theirs in zip(kit.named_parameters(), plain.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None), name
        if ours.grad is not None:
            torch.testing.assert_close(theirs.grad, ours.grad, rtol=1e-2, atol=1e-4 + 1e-3 * ours.grad.abs().max())
            # Adam takes a whole step in the direction of a gradient that is only rounding error.
            clear = ours.grad.abs() > 1e-3
            torch.testing.assert_close(
                (theirs - before[name])[clear], (ours - before[name])[clear], rtol=1e-2, atol=1e-6
            )
    for (name, ours), theirs in zip(kit.named_buffers(), plain.buffers(), strict=True):
        if "running" in name:
            torch.testing.assert_close(theirs, ours, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["lesson", "paper", "teachers-4", "teachers-19"])
def test_a_training_step_has_the_kits_loss_and_update(name, monkeypatch):
    kit, learner, loop = twins(name)
    before, drawn = snapshot(learner), record(monkeypatch, Augment, "__call__")
    for module in ("c2asr_lib.stability", "c2asr_lib.studies.bench.plain"):
        monkeypatch.setattr(f"{module}.mismatch", lambda z: z.roll(3, dims=0))

    terms = kit.step()
    [views] = as_loaded(loop, paired(drawn))
    loss = loop.step([(views, [])])

    assert len(getattr(learner, "teachers", ())) == {"teachers-4": 4, "teachers-19": 19}.get(name, 0)
    expected = sum(terms.get(term, 0) for term in ("ssl", "continuity", "discriminator_loss"))
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-5)
    assert_same_update(kit.learner, learner, before)


def test_a_dualnet_batch_has_the_kits_loss_and_update(monkeypatch):
    kit, learner, loop = twins("dualnet")
    before = snapshot(learner)
    strong, whole = record(monkeypatch, Augment, "__call__"), record(monkeypatch, Augment, "plain")
    pixels = torch.from_numpy(loop.batches.pixels).permute(0, 3, 1, 2)

    def rows(calls):
        return [int((pixels == image).flatten(1).all(dim=1).nonzero()) for images, _ in calls for image in images]

    terms = kit.step()
    slow = torch.stack([torch.cat([views for _, views in strong[start::2]]) for start in (0, 1)])
    incoming, replayed = whole[:1], whole[1::2]
    views = as_loaded(loop, slow, incoming[0][1][None], torch.cat([view for _, view in replayed])[None])
    loss = loop.step(list(zip(views, [[], rows(incoming), rows(replayed)], strict=True)))

    torch.testing.assert_close(loss, terms["cross_entropy"] + terms["replay"] + terms["soft_labels"], rtol=1e-4, atol=0)
    assert_same_update(kit.learner, learner, before)


def test_stability_has_the_kits_scores(monkeypatch):
    kit, _, loop = twins("stability")
    drawn = record(monkeypatch, Augment, "__call__")
    scores = kit.step()
    [views] = as_loaded(loop, torch.cat([views for _, views in drawn]).unflatten(0, (8, 6)).transpose(0, 1))
    assert scores.std() > 1e-4
    torch.testing.assert_close(loop.step([(views, [])]).double(), scores, rtol=0, atol=1e-6)


def test_each_teacher_is_given_rows_of_its_own_task():
    learner, data = prepare(small("teachers-4"), "cpu")
    tasks = [*learner.memory.contents().task.tolist(), *data.task.tolist()]
    [(_, rows)] = next(iter(LOOPS["c2asr"](learner, data).batches))
    assert [tasks[row] for row in rows] == [4] * 20 + [0] * 5 + [1] * 5 + [2] * 5 + [3] * 5
    assert len(set(rows)) == 40


@pytest.mark.parametrize("name", ["lesson", "paper-bf16", "teachers-4", "stability", "dualnet"])
def test_it_keeps_pytorchs_defaults(name):
    plain, seen = PlainSide(small(name), "cpu", THREADS), []

    def note(module, inputs, output):
        if isinstance(module, nn.Conv2d):
            seen.append((output.dtype, output.is_contiguous()))

    [(views, _), *_] = inputs = next(iter(plain.loop.batches))
    with nn.modules.module.register_module_forward_hook(note):
        plain.loop.step(inputs)
    assert set(seen) == {(torch.float32, True)}
    assert not torch.equal(views[0], views[1])
    for optimizer in vars(plain.loop).values():
        if isinstance(optimizer, torch.optim.Optimizer):
            assert (optimizer.defaults["fused"], optimizer.defaults["foreach"]) == (None, None)


@pytest.mark.parametrize("name", ["lesson", "paper", "teachers-4", "dualnet"])
def test_its_views_are_distributed_as_the_kits(name):
    """On a ramp with a bright corner, which a wrong crop, flip, jitter or share of grey views would each betray."""
    case = replace(CASES[name], changes={"width": 2, "projector_dim": 16})
    learner, data = prepare(case, "cpu")
    augments = learner.slow_learning.views if name == "dualnet" else [learner.objective.augment]
    channels, side, _ = data.image_shape
    image = torch.linspace(40, 160, side) * torch.tensor([1.0, 0.6, 0.3])[:channels, None, None].expand(-1, side, 1)
    image[:, : side // 4, : side // 4] = 230
    images = image.to(torch.uint8)[None]
    draw = loading.InputRecipe([([0], 1)], loading.random_view(augments[0]), views=400)
    [(theirs, _)] = next(iter(loading.StepInputs(images, [draw])))

    def measures(views):
        views = views * torch.tensor(augments[0].std)[:, None, None] + torch.tensor(augments[0].mean)[:, None, None]
        parts = [views[:, 0], views[:, -1], views[..., :4, :4], views[..., -4:, -4:], views[:, 0] - views[:, -1]]
        values = torch.stack([part.flatten(1).mean(dim=1) for part in parts], dim=1)
        return torch.cat([values, (values - values.mean(dim=0)).abs(), values[:, -1:].abs() < 1e-4], dim=1)

    for augment in augments:
        ours, plain = measures(augment(images.expand(400, -1, -1, -1))), measures(theirs[:, 0])
        error = ((ours.var(dim=0) + plain.var(dim=0)) / 400).sqrt()
        assert ((ours.mean(dim=0) - plain.mean(dim=0)).abs() <= 3.5 * error + 2 / 255).all()


def test_its_whole_view_is_the_kits():
    learner, data = prepare(small("dualnet"), "cpu")
    augment = learner.objective.augment
    draw = loading.InputRecipe([(range(4), 4)], loading.whole_view(augment), views=1)
    [((views,), rows)] = next(iter(loading.StepInputs(data.images, [draw])))
    torch.testing.assert_close(views, augment.plain(data.images[rows]), rtol=0, atol=0.02)  # a grey level is 0.016


@pytest.mark.parametrize("name", ["lesson", "teachers-4", "stability", "dualnet"])
def test_its_dataset_survives_the_pickling_of_spawn(name):
    batches = PlainSide(small(name), "cpu", THREADS).loop.batches
    copy = pickle.loads(pickle.dumps(batches))
    assert [views.shape for views, _ in next(iter(copy))] == [views.shape for views, _ in next(iter(batches))]


def test_the_lessons_synthetic_images_are_of_the_real_size():
    learner, data = prepare(small("lesson"), "cpu")
    assert learner.spec == load_stream(learner.config).spec
    assert data.image_shape == learner.spec.image_shape
