"""PFR, PNR, Osiris, EDSR and CroMo-Mixup: their losses by hand, and the limits in which they become simpler methods."""

from math import exp, log, sqrt

import pytest
import torch
import torch.nn.functional as F
from helpers import SPEC, TINY, learner_at_task, numbered, same_state, snapshot
from resume_helpers import run
from sklearn.decomposition import PCA
from torch import nn

from c2asr_lib import Batch, KitError, Objective
from c2asr_lib.config import PRESETS
from c2asr_lib.methods import edsr, find_method
from c2asr_lib.models import Encoder, Frozen
from c2asr_lib.objectives import OBJECTIVES
from c2asr_lib.objectives.vicreg import VICReg
from c2asr_lib.training.resolve import configure

LATER = ("pfr", "pnr", "osiris", "edsr", "cromo")
# Unit vectors to the east, north, west and south
E, N, W, S = (1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)


class Times(nn.Module):
    """Multiplies each row by a matrix."""

    def __init__(self, *rows):
        super().__init__()
        self.matrix = nn.Parameter(torch.tensor(rows))

    def forward(self, rows):
        return rows @ self.matrix


def same():
    return Times(E, N)


def turn_left():
    return Times(N, W)


def mirror():
    """Swaps the two coordinates: east with north, and west with south."""
    return Times(N, E)


def encoder(backbone, projector=same):
    return Encoder(backbone(), projector(), 2)


def images(*pairs):
    """Each image is its own two views, and each view a vector in the plane."""
    return Batch((torch.tensor(pairs) + 8).to(torch.uint8)[:, None], torch.zeros(len(pairs), dtype=torch.long))


def in_the_plane(method, objective, **changes):
    """A learner whose networks change nothing, until a test replaces them."""
    learner = find_method(method)(configure(method, "lesson", TINY | {"objective": objective} | changes), SPEC)
    learner.objective.views = lambda batch: (batch.images[:, 0].float() - 8).unbind(dim=1)
    learner.objective.encoder, learner.objective.predictor, learner.g = encoder(same), same(), same()
    learner.objective.target = Frozen(encoder(same))
    return learner


def terms_of(learner, batch):
    return {name: value.item() for name, value in learner.loss(batch, 0.0).items()}


def approx(**terms):
    return pytest.approx(terms, abs=1e-4)


def assert_trains_as(method, changes, simpler, **shared):
    ours = run(method, None, stop_after=2, epochs=1, **shared | changes).learner
    theirs = run(simpler, None, stop_after=2, epochs=1, **shared).learner
    weights = [dict(learner.objective.named_parameters()) for learner in (ours, theirs)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)


# Stored images share the current ones' pass, so a limit is exact only where BatchNorm takes no statistics from it.
NO_STATISTICS = {"objective": "simclr", "freeze_statistics": True, "optimizer": "sgd"}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("method", LATER)
def test_the_grid_has_three_values_and_the_default_among_them(method, preset):
    for objective in find_method(method).objectives or ("simsiam", "barlow", "vicreg"):
        config = configure(method, preset, {"objective": objective, "backbone": "convnet", "device": "cpu"})
        ((key, values),) = find_method(method).grid(config).items()
        assert len(set(values)) == 3
        assert config.settings[key] in values


@pytest.mark.parametrize(
    ("method", "base", "terms"),
    [
        ("pfr", Objective, {"ssl": 7}),
        ("edsr", Objective, {"ssl": 7, "distillation": 7, "replay": 3.5}),
        ("cromo", Objective, {"ssl": 7, "distillation": 7, "mixup": 7}),
        ("cromo", VICReg, {"ssl": 7, "distillation": 7, "mixup": 7}),
    ],
)
def test_a_method_that_names_no_objectives_uses_a_new_ones_own_loss(method, base, terms, monkeypatch):
    class Seven(base):
        def compare(self, z1, z2):
            return 7 + 0 * (z1 - z2).sum()

    monkeypatch.setitem(OBJECTIVES, "seven", Seven)
    learner, stream = learner_at_task(method, 1, objective="seven")
    found = terms_of(learner, stream.stages[1])
    assert {name: found[name] for name in terms} == approx(**terms)


# PFR


def test_pfr_by_hand():
    learner = in_the_plane("pfr", "simsiam", distillation_weight=2)
    learner.objective.encoder = encoder(same, projector=mirror)  # which the term must not see
    learner.g, learner.teacher = Times((1.0, 0.0), (1.0, 0.0)), Frozen(mirror())
    # g sends (3, 4) and north to the east. The teacher sends them to (4, 3) and east, so the cosines are 0.8 and 1.
    assert terms_of(learner, images([(3, 4), N])) == approx(ssl=-0.8, distillation=-2 * (0.8 + 1) / 2)


def test_pfr_without_its_weight_is_finetuning():
    assert_trains_as("pfr", {"distillation_weight": 0}, "finetune")


# PNR


@pytest.mark.parametrize(
    ("objective", "distillation", "repulsion"),
    [
        ("simsiam", -0.5, 2 * 0.7),
        ("byol", 2 - 2 * 0.5, -2 * (2 - 2 * 0.7)),
        ("barlow", (2 * 0.03 + 2 + 0.03) / 2, 2 * 0.7),
        ("vicreg", 25 * (0 + 25) / 2, -2 * (10 + 5) / 2),
    ],
)
def test_pnr_by_hand_without_negatives(objective, distillation, repulsion):
    """p¹ = z̄¹ = ±(3, 4), p² = ±(5, 0) and z̄² = ±(0, 5).

    Within a view the cosines are 1 and 0, and the squared errors 0 and 25. Across views they are 0.8 and 0.6, and 5
    and 10. Barlow Twins' matrices are [[1, 1], [1, 1]] and [[0, 1], [0, 0]].
    """
    learner = in_the_plane("pnr", objective, repulsion_weight=2)
    old = iter(torch.tensor([[[3.0, 4], [-3, -4]], [[0, 5], [0, -5]]]))
    learner.teacher, learner.g = lambda view: (None, next(old)), mirror()
    terms = terms_of(learner, images([(4, 3), (0, 5)], [(-4, -3), (0, -5)]))
    assert terms == approx(ssl=terms["ssl"], distillation=distillation, repulsion=repulsion)


def test_pnr_by_hand_under_simclr():
    learner = in_the_plane("pnr", "simclr", repulsion_weight=3, simclr_temperature=0.5)
    learner.g, learner.teacher = turn_left(), Frozen(encoder(turn_left))
    # z = E, W, E, W and p = z̄ = N, S, N, S. Within either, a row's cosines with the others are 1, −1 and −1.
    both = log(exp(2) + 2 * exp(-2) + 3 * 3) - 2
    assert terms_of(learner, images([E, E], [W, W])) == approx(ssl=both, distillation=both)
    # Now z = E, N and z̄ = N, W, and p = z. The positive of p is not in its denominator.
    learner.g = same()
    ssl = (log(1 + 3 * exp(-2)) + log(1 + 3 * exp(2))) / 2
    assert terms_of(learner, images([E, N])) == approx(ssl=ssl, distillation=(log(exp(-2) + 3) + log(exp(2) + 3)) / 2)


def test_pnr_by_hand_under_moco():
    learner = in_the_plane("pnr", "moco", repulsion_weight=3, moco_queue=1)
    learner.objective.queues, learner.teacher_queues = torch.tensor([[N], [W]]), torch.tensor([[S], [E]])
    learner.g, learner.teacher = turn_left(), Frozen(encoder(mirror))
    # z = keys = E, N and p = N, W and z̄ = N, E. Each logit is 5 times a cosine.
    ssl = log(1 + exp(-5) + 3 * exp(5)) + log(1 + exp(5) + 3 * exp(-5))
    distillation = log(exp(5) + exp(-5) + 3 * exp(5)) - 5 + log(exp(-5) + exp(-5) + 3 * exp(5)) + 5
    assert terms_of(learner, images([E, N])) == approx(ssl=ssl / 2, distillation=distillation / 2)
    learner.objective.after_step(0.0)
    assert torch.equal(learner.objective.queues, torch.tensor([[E], [N]]))
    assert torch.equal(learner.teacher_queues, torch.tensor([[N], [E]]))


@pytest.mark.parametrize("objective", ["simsiam", "byol", "barlow", "vicreg"])
def test_pnr_without_repulsion_is_cassle(objective):
    shared = {"objective": objective, "optimizer": "sgd", "lr": 0.001, "batch_size": 10}
    ours = run("pnr", None, stop_after=2, epochs=1, repulsion_weight=0, **shared).learner
    theirs = run("cassle", None, stop_after=2, epochs=1, distillation_weight=1, **shared).learner
    torch.testing.assert_close(snapshot(ours), snapshot(theirs))


@pytest.mark.parametrize("objective", ["simclr", "moco"])
def test_pnr_without_pseudo_negatives_has_the_objectives_own_loss(objective):
    learner, stream = learner_at_task("pnr", 1, objective=objective, repulsion_weight=0)
    batch = stream.stages[1]
    views = learner.objective.views(batch)
    learner.objective.views = lambda batch: views
    ours = learner.loss(batch, 0.0)["ssl"]
    torch.testing.assert_close(ours, learner.objective(views, batch).loss)
    ours.backward()
    assert all(weight.grad.isfinite().all() for weight in learner.objective.encoder.parameters())


# Osiris


@pytest.mark.parametrize(
    ("kind", "past"),
    [
        # u = E, W, N, S and v = N, S, E, W. Each positive is 0, and the other image's views give 0 and −1.
        ("distillation", log(2 + exp(-2))),
        ("replay", 0),  # one stored image has no negatives
    ],
)
def test_osiris_by_hand(kind, past):
    learner = in_the_plane("osiris", "simclr", simclr_temperature=0.5, consolidation_weight=0.5, past_loss=kind)
    learner.objective.encoder = encoder(same, projector=lambda: Times(E, E))
    learner.h, learner.teacher = same(), Frozen(mirror()) if kind == "distillation" else None
    learner.memory.add(images([E, E]))
    now = log(1 + 2 * exp(-4))  # through the usual projector, the views are E, W, E, W
    # Through h, X's positives are 0, and its anchors meet Y's two views at 1, −1, 0 and 0. Y's positive is 1.
    x_against_y = (log(1 + 2 * exp(2)) + log(1 + 2 * exp(-2)) + 2 * log(3)) / 4
    y_against_x = log(exp(2) + exp(2) + exp(-2) + 2) - 2
    expected = approx(ssl=now, cross_task=(x_against_y + y_against_x) / 4, past=past / 2)
    assert terms_of(learner, images([E, N], [W, S])) == expected


def test_osiris_replays_three_quarters_of_a_batch_through_its_second_head():
    learner = in_the_plane("osiris", "simclr", simclr_temperature=0.5, consolidation_weight=0.5, past_loss="replay")
    learner.h = Times(E, E)
    learner.memory.add(images(*[[E, N]] * 9))
    # Through h all views of the three stored images are alike, so each picks its partner from among five.
    assert terms_of(learner, images(*[[E, E]] * 4))["past"] == pytest.approx(log(5) / 2)


def test_osiris_copies_its_second_head_once_and_offers_every_batch():
    learner, stream = learner_at_task("osiris", 1)
    assert same_state(snapshot(learner.h), snapshot(learner.objective.encoder.projector))
    learner.observe(stream.stages[1], 0.0)
    trained = snapshot(learner.h)
    learner.begin_task(2)
    assert same_state(snapshot(learner.h), trained)
    assert not same_state(trained, snapshot(learner.objective.encoder.projector))
    assert learner.memory.offered == len(stream.stages[0]) + len(stream.stages[1])


def test_osiris_without_its_weight_is_finetuning():
    assert_trains_as("osiris", {"consolidation_weight": 0}, "finetune", **NO_STATISTICS)


# EDSR


def test_edsr_by_hand(monkeypatch):
    learner = in_the_plane("edsr", "simsiam", replay_weight=3)
    learner.g, learner.objective.predictor, learner.teacher = mirror(), turn_left(), Frozen(encoder(mirror))
    learner.objective.random_view = lambda stored: stored[:, 0, 0].float() - 8
    learner.memory.add(images([(0, 4), E]).with_task(0).with_extra(deviation=torch.tensor([0.5])))
    monkeypatch.setattr(torch, "randn_like", lambda old: torch.tensor([[0.0, 1.5]]))
    # The predictor turns g(z) = z̄ through a right angle. It sends y to the north, and the target is (4, 0 + 4·0.75).
    assert terms_of(learner, images([E, E])) == approx(ssl=0, distillation=0, replay=-3 / 2 * 0.6)
    learner.objective.predictor = same()
    assert terms_of(learner, images([E, (3, 4)])) == approx(ssl=-0.6, distillation=-1, replay=-3 / 2 * 0.8)


def test_edsr_stores_the_rows_nearest_to_scikit_learns_scores():
    z = F.normalize(torch.randn(40, 12, generator=torch.Generator().manual_seed(0)) + 0.5, dim=1)
    scores = torch.from_numpy(PCA(8, svd_solver="full").fit_transform(z.T.numpy())).T
    assert torch.equal(edsr.principal_rows(z, 8), torch.cdist(scores, z).argmin(dim=1))
    assert len(edsr.principal_rows(z, 100)) == 11  # centring costs a dimension


def test_edsrs_deviation_by_hand():
    z, rows = torch.tensor([E, (0.8, 0.6), W, N]), torch.tensor([0, 2])
    # East's nearest is (0.8, 0.6), and west's is north. Two values deviate by half of their difference.
    assert edsr.local_deviation(z, rows, k=2).tolist() == pytest.approx([(0.1 + 0.3) / 2, 0.5])
    assert edsr.local_deviation(z, rows, k=1).tolist() == [0, 0]


def test_edsrs_memory_keeps_the_first_rows_of_each_task():
    memory = edsr.LeadingRows(7, SPEC)
    for task in range(3):
        memory.add(numbered(9, task))
    assert memory.contents().labels.tolist() == [0, 1, 0, 1, 0, 1, 2]
    assert memory.contents().task.tolist() == [0, 0, 1, 1, 2, 2, 2]


def test_edsr_without_replay_is_cassle():
    assert_trains_as("edsr", {"replay_weight": 0}, "cassle", objective="vicreg", optimizer="sgd", lr=0.001)


# CroMo-Mixup


def cromo_in_the_plane(objective, **changes):
    learner = in_the_plane("cromo", objective, **{"replay_size": 2, "current_share": 0.75} | changes)
    learner.teacher = Frozen(encoder(turn_left))
    learner.end_task(0, images([(0, 4), (0, 4)]))
    return learner


def test_cromo_by_hand():
    """Two of the three images are blended, into m = (3, 1). The teacher turns the stored (0, 4) into (−4, 0)."""
    batch, changes = images(*[[(4, 0), (4, 0)]] * 2, [(0, 0), (0, 0)]), {"distillation_weight": 2, "mixup_weight": 3}
    terms = terms_of(cromo_in_the_plane("vicreg", **changes), batch)
    assert terms["distillation"] == pytest.approx(2 * 25 * (16 + 16 + 0) / 3)
    assert terms["mixup"] == pytest.approx(3 * 25 * (0.75 * (1 + 1) / 2 + 0.25 * (49 + 1) / 2))

    # BYOL's predictor mirrors m to (1, 3), and its target network turns x to the north.
    learner = cromo_in_the_plane("byol")
    learner.objective.predictor, learner.objective.target = mirror(), Frozen(encoder(turn_left))
    assert terms_of(learner, batch)["mixup"] == pytest.approx(0.75 * (2 - 6 / sqrt(10)) + 0.25 * (2 + 2 / sqrt(10)))


@pytest.mark.parametrize("objective", ["barlow", "simclr"])
def test_cromos_blend_moves_the_current_projections_only_under_barlow_twins(objective):
    learner = cromo_in_the_plane(objective)
    z = torch.randn(2, 5, 2, generator=torch.Generator().manual_seed(0)).requires_grad_()
    learner.objective.encode = lambda views: (None, z.unbind())
    learner.loss(images(*[[E, N]] * 3), 0.0)["mixup"].backward()
    assert z.grad[:, 3:].any()
    assert z.grad[:, :3].any() == (objective == "barlow")


def test_cromo_without_its_blend_is_cassle():
    assert_trains_as("cromo", {"mixup_weight": 0}, "cassle", **NO_STATISTICS)


def test_cromo_refuses_more_stored_images_than_it_can_pair():
    with pytest.raises(KitError, match=r"replay_size=9 is too many\. Choose at most 8"):
        configure("cromo", "lesson", TINY | {"replay_size": 9})


def test_osiris_keeps_its_published_weight_where_it_was_not_tuned():
    assert configure("osiris", "paper", {"device": "cpu"}).settings["consolidation_weight"] == 0.5
