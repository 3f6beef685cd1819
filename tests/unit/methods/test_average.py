import pytest
import torch
from helpers import SPEC, TINY, same_state, snapshot
from torch import nn

from c2asr_lib.methods.average import Average
from c2asr_lib.training.resolve import configure


def numbers_of(network):
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def fill(network, value):
    for tensor in numbers_of(network):
        tensor.fill_(value)


def learner_starting_at(value, **changes):
    fill(network := nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2)), value)
    return Average(configure("average", "lesson", TINY | {"backbone": network, "earlier_share": 0.25} | changes), SPEC)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [1 / 4 * 4 + 3 / 4 * 8, 1 / 4 * 4 + 3 / 4 * 12]),
        ({"average_with": "previous"}, [7, 1 / 4 * 7 + 3 / 4 * 12]),
        ({"pretrained": False}, [8, 1 / 4 * 8 + 3 / 4 * 12]),
    ],
    ids=["with the start", "with the previous task", "never with random weights"],
)
def test_weights_and_statistics_are_blended_after_each_task(changes, expected):
    learner = learner_starting_at(4, **changes)
    encoder = learner.objective.encoder
    head = snapshot(encoder.projector)
    for t, trained in enumerate((8, 12)):
        fill(encoder.backbone, trained)
        learner.end_task(t, None)
        assert {value for tensor in numbers_of(encoder.backbone) for value in tensor.flatten().tolist()} == {
            expected[t]
        }
    assert same_state(head, snapshot(encoder.projector))


def test_each_weight_is_blended_with_its_own_earlier_value_whatever_its_layout():
    learner = Average(configure("average", "lesson", TINY | {"average_with": "start", "earlier_share": 0.5}), SPEC)
    weight = learner.objective.encoder.backbone.stages[0][0].weight  # stored channels last
    start = weight.detach().clone()
    weight.detach().zero_()
    learner.end_task(0, None)
    assert torch.equal(weight, start / 2)
