"""The `retention` preset: its order of the classes, and equal compute for the methods that it compares."""

import pytest

from c2asr_lib.data import split_classes
from c2asr_lib.training.resolve import configure


def test_cifar_10_has_its_animals_first():
    """The labels 0, 1, 8 and 9 are the vehicles."""
    assert list(map(tuple, split_classes(configure("finetune", "retention", {})))) == [
        (2, 3),
        (4, 5),
        (6, 7),
        (0, 1),
        (8, 9),
    ]


@pytest.mark.parametrize(
    "changes",
    [{"tasks": 2}, {"class_order_seed": 1}, {"scenario": "data"}, {"dataset": "mnist"}, {"task_groups": None}],
)
def test_the_order_gives_way_to_any_other_stream(changes):
    assert configure("finetune", "retention", changes).task_groups is None


def test_the_dualnet_papers_methods_keep_their_constant_rate():
    config = configure("er", "retention", {})
    assert (config.lr_schedule, config.weight_decay, config.image_size) == ("constant", 0, 32)
