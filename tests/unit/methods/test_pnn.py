import pytest
import torch
from helpers import TINY, learner_at_task

import c2asr_lib as cl
from c2asr_lib.models import Column, Shape, evaluating

QUICK = {"displacement": 0, "stop_after": 3}
BACKBONES = ["convnet", "resnet18", "resnet18_pooled"]


def trainable(module):
    return sum(weight.numel() for weight in module.parameters() if weight.requires_grad)


@pytest.mark.parametrize(
    "changes",
    [
        {"objective": "byol"},
        {"objective": "simsiam", "backbone": "resnet18", "width": 2},
        {"objective": "supervised", "scorer": "classifier"},
    ],
    ids=str,
)
def test_nothing_is_forgotten_to_the_last_bit(changes):
    _, stream = learner_at_task("pnn", 0, **QUICK)
    answers = []

    def ask(t, learner):
        with evaluating(learner):
            answers.append([(learner.features(data), learner.logits(data)) for data in stream.stages[: t + 1]])

    result = cl.run("pnn", progress=False, after_task=ask, **TINY | QUICK | changes)
    for i, row in enumerate(answers):
        for j, answer in enumerate(row):
            torch.testing.assert_close(answer, answers[j][j], atol=0, rtol=0)
            assert result.accuracy_matrix[i][j] == result.accuracy_matrix[j][j]
    assert result.forgetting == 0
    assert result.all_class_accuracy is None


def test_each_row_of_a_mixed_batch_is_answered_by_its_own_tasks_column():
    learner, stream = learner_at_task("pnn", 2, **QUICK)
    images, tasks = stream.stages[0][:5], [2, 0, 1, 0, 3]  # there is no fourth column yet
    with evaluating(learner):
        by_task = [learner.features(images.with_task(task)) for task in range(3)]
        mixed = learner.features(cl.Batch(images.images, images.labels, task=torch.tensor(tasks)))
        torch.testing.assert_close(learner.features(images.with_task(None)), by_task[2])
    assert not any(torch.allclose(by_task[a], by_task[b]) for a, b in ((0, 1), (0, 2), (1, 2)))
    torch.testing.assert_close(mixed, torch.stack([by_task[min(task, 2)][row] for row, task in enumerate(tasks)]))


def test_a_task_gets_a_fresh_column_heads_and_optimiser():
    learner, stream = learner_at_task("pnn", 0, **QUICK, objective="simsiam")
    learner.observe(stream.stages[0], 0.0)
    old = learner.objective
    learner.begin_task(1)
    learner.adopt_new_modules()
    new, optimizer = learner.objective, learner.optimizers["main"]
    for part in ("encoder.backbone.own.stem.0", "encoder.projector.0", "predictor.0"):
        assert not torch.allclose(old.get_submodule(part).weight, new.get_submodule(part).weight, atol=0.05)
    assert not optimizer.state
    assert sum(weight.numel() for group in optimizer.param_groups for weight in group["params"]) == trainable(new)


def test_column_sizes():
    shape = Shape("resnet18", 3, 64)
    with torch.device("meta"):
        first = Column(shape)
        second = Column(shape, first)
        third = Column(shape, second)
    # Each lateral is stage 2, 3 or 4 again (11,019,008 in all), after a scale and a 1×1 convolution with a bias.
    # For widths w = 64, 128, 256 and n earlier columns those add Σ n·w + n·w² + w = 86,464·n + 448.
    assert [trainable(column) for column in (first, second, third)] == [11_168_832, 22_274_752, 22_361_216]


def test_lateral_scales_start_small():
    shape = Shape("convnet", 1, 32)
    scales = torch.cat([lateral.scale.flatten() for lateral in Column(shape, Column(shape)).laterals])
    assert 0 <= scales.min() < 0.01
    assert 0.09 < scales.max() <= 0.1


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_lateral_learns_from_every_earlier_column_and_those_get_no_gradient(backbone):
    learner, stream = learner_at_task("pnn", 2, **QUICK, objective="supervised", backbone=backbone)
    learner.observe(stream.stages[2], 0.0)
    column = learner.objective.encoder.backbone
    assert len(column.laterals) == 3
    for lateral in column.laterals:
        assert all(half.any() for half in lateral.scale.grad.chunk(2))
        assert all(weight.grad.any() for weight in lateral.parameters())
    assert all(weight.grad is None for weight in column.previous.parameters())


@pytest.mark.parametrize("backbone", BACKBONES)
def test_old_columns_run_as_they_were_trained_while_a_new_one_trains(backbone):
    shape, images, column, expected = Shape(backbone, 1, 2), torch.randn(4, 1, 16, 16), None, []
    for _ in range(2):
        column = Column(shape, column)
        column(3 * images + 1)  # gives each column running statistics of its own
        with evaluating(column):
            expected.append(column.levels_of_all(images)[-1])
    *earlier, _ = Column(shape, column).train().levels_of_all(images)
    torch.testing.assert_close(earlier, expected, atol=0, rtol=0)


def test_a_level_is_its_own_stage_plus_a_lateral_from_the_old_columns_level_before():
    shape, images = Shape("resnet18", 1, 2), torch.randn(4, 1, 16, 16)
    first = Column(shape).eval()
    second = Column(shape, first).eval()
    old, maps = first.own.levels(images), second.own.stages[0](second.own.stem(images))
    for stage, lateral, old_maps in zip(second.own.stages[1:], second.laterals, old[:3], strict=True):
        narrow, _, own_stage = lateral.adapt
        maps = (stage(maps) + own_stage(narrow(lateral.scale * old_maps).relu())).relu()
    torch.testing.assert_close(second(images), maps.mean(dim=(2, 3)))


@pytest.mark.parametrize("objective", ["byol", "moco"])
def test_a_momentum_target_copies_only_the_new_column(objective):
    learner, stream = learner_at_task("pnn", 2, **QUICK, objective=objective)
    encoder, target = learner.objective.encoder, learner.objective.target
    copied = set(target.parameters()) - set(encoder.parameters())
    assert sum(weight.numel() for weight in copied) == trainable(encoder)
    # Were the old columns to use batch statistics in the target, they would do so in the encoder too.
    view = learner.objective.augment.plain(stream.stages[2].images)
    old = target.network.backbone.previous
    torch.testing.assert_close(old(view[:2]), old(view)[:2])
