"""How the method wires its equations together."""

import pytest
import torch
from helpers import TINY, learner_at_task, same_state, snapshot

import c2asr_lib as cl


@pytest.mark.parametrize("objective", ["simsiam", "barlow"])
def test_the_encoder_equals_finetunings_on_task_1_and_only_there(objective):
    def states(method, **changes):
        taken = []

        def keep(t, learner):
            taken.append(snapshot(learner.objective))

        cl.run(method, objective=objective, stop_after=2, after_task=keep, progress=False, **TINY, **changes)
        return taken

    finetune, c2asr = states("finetune"), states("c2asr", mixup=True)
    assert same_state(finetune[0], c2asr[0])
    assert not same_state(finetune[1], c2asr[1])


@pytest.mark.parametrize("teachers", ["per_task", "latest"])
@pytest.mark.parametrize(("attraction", "repulsion"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("batch_size", [8, 3])  # 3 makes the runs of current rows wrap
def test_the_loss_equals_eq_8_written_out_image_by_image(monkeypatch, teachers, attraction, repulsion, batch_size):
    settings = {"attraction": attraction, "repulsion": repulsion, "teachers": teachers}
    learner, stream = learner_at_task("c2asr", 2, continuity_weight=3, beta_start=1, beta_end=2, **settings)
    learner.eval()  # so that an image's output does not depend on its neighbours
    plain = learner.objective.augment.plain
    monkeypatch.setattr(learner.objective, "views", lambda batch: (plain(batch.images), plain(batch.images.flip(3))))
    monkeypatch.setattr(learner.memory, "sample", lambda n, task: learner.memory.contents(task)[:n])
    batch = stream.stages[2][:batch_size]

    def gamma(image, teacher):
        x1, x2 = learner.objective.views(image)
        pairs = [(learner.h(learner.objective.encoder(a)[1])[0], teacher(b)[1][0]) for a, b in ((x1, x2), (x2, x1))]
        return sum((a @ y / a.norm() / y.norm()).item() for a, y in pairs)

    total = 0
    for tau in range(2):
        teacher = learner.teachers[tau if teachers == "per_task" else 0]
        for i in range(4):  # ⌊8 / 2⌋ images for each past task
            total += repulsion * gamma(batch[[(4 * tau + i) % batch_size]], teacher) / 4
            total -= attraction * 1.5 * gamma(learner.memory.contents(tau)[[i]], teacher) / 4

    terms = learner.loss(batch, progress=0.5)
    assert terms["continuity"].item() == pytest.approx(3 * total / (2 * 2), abs=1e-5)
    current_only = learner.objective(learner.objective.views(batch), batch).loss
    assert terms["ssl"].item() == pytest.approx(current_only.item(), rel=1e-3)


@pytest.mark.parametrize("teachers", ["per_task", "latest"])
def test_eq_8s_gradient_is_its_slope_in_every_weight(monkeypatch, teachers):
    """In training mode, where the rows also reach each other through BatchNorm. A stray detach changes no value."""
    learner, stream = learner_at_task("c2asr", 2, objective="simsiam", teachers=teachers)
    draw_views = learner.objective.views
    learner.double()
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)
    monkeypatch.setattr(learner.objective, "views", lambda batch: tuple(view.double() for view in draw_views(batch)))

    def continuity():
        torch.manual_seed(1)  # the same views and the same stored images
        return learner.loss(stream.stages[2][:8], progress=0.5)["continuity"]

    weights = [*learner.objective.encoder.parameters(), *learner.h.parameters()]
    for weight, gradient in zip(weights, torch.autograd.grad(continuity(), weights), strict=True):
        start, step, ends = weight.data, 1e-7 * torch.randn_like(weight), []
        for sign in (1, -1):
            weight.data = start + sign * step
            ends.append(continuity().item())
        weight.data = start
        assert (gradient * step).sum().item() == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-4, abs=1e-13)


def test_each_teacher_is_the_encoder_as_its_task_ended():
    ended = []
    result = cl.run("c2asr", after_task=lambda t, learner: ended.append(snapshot(learner.objective.encoder)), **TINY)
    teachers = result.learner.teachers
    assert len(teachers) == 3
    assert all(same_state(state, snapshot(teacher.network)) for state, teacher in zip(ended, teachers, strict=False))


def test_a_step_trains_h_and_the_discriminator_with_separate_optimisers():
    learner, stream = learner_at_task("c2asr", 1)
    before = [learner.h[0].weight.clone(), learner.discriminator.hidden.weight.clone()]
    learner.observe(stream.stages[1], 0.5)
    assert not torch.equal(before[0], learner.h[0].weight)
    assert not torch.equal(before[1], learner.discriminator.hidden.weight)
    main = {weight for group in learner.optimizers["main"].param_groups for weight in group["params"]}
    assert main == {*learner.objective.parameters(), *learner.h.parameters()}


def test_current_and_replayed_rows_share_one_pass_per_view():
    learner, stream = learner_at_task("c2asr", 3)
    passes = []
    for module in (learner.objective.encoder, learner.h):
        module.register_forward_hook(lambda module, inputs, output: passes.append(len(inputs[0])))
    learner.observe(stream.stages[3][:8], 0.5)
    assert passes == [8 + 3 * 2] * 4


@pytest.mark.parametrize("change", [{"mixup": True}, {"replay_in_ssl": True}])
def test_mixup_and_replay_change_the_self_supervised_term_alone(change):
    def terms(**changes):
        learner, stream = learner_at_task("c2asr", 1, **changes)
        return learner.loss(stream.stages[1], 0.5)  # 20 rows: more than the memory can partner

    plain, changed = terms(), terms(**change)
    assert changed["continuity"] == plain["continuity"]
    assert changed["ssl"] != plain["ssl"]


@pytest.mark.parametrize("discriminator_input", ["projection", "features"])
def test_the_buffer_holds_the_raw_extremes_of_eq_3_and_scoring_changes_no_weight(discriminator_input):
    learner, stream = learner_at_task("c2asr", 0, discriminator_input=discriminator_input)
    data, before = stream.stages[0], snapshot(learner.objective)
    torch.manual_seed(1)
    learner.end_task(0, data)
    torch.manual_seed(1)
    scores, stored = learner.stability(data.images), learner.memory.contents()
    assert torch.equal(stored.images[[0, -1]], data.images[torch.stack([scores.argmax(), scores.argmin()])])
    assert same_state(before, snapshot(learner.objective))
    assert learner.objective.encoder.training


def test_without_stability_selection_the_buffer_is_random():
    learner, stream = learner_at_task("c2asr", 0, stability_selection=False)
    learner.stability = None  # must not be needed
    learner.end_task(0, stream.stages[0])
    assert len(learner.memory) == 12
    assert not torch.equal(learner.scores, learner.scores.sort(descending=True).values)
    assert len(learner.scores.unique()) == 20


def test_beta_warms_up_afresh_in_each_task():
    result = cl.run("c2asr", beta_start=1, beta_end=2, **TINY | {"epochs": 3, "batch_size": 20})
    assert [epoch.get("beta") for epoch in result.history] == [None] * 3 + [1, 1.5, 2] * 3
