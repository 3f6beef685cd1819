"""Every method on a backbone from outside the kit, and with parts of a backbone frozen."""

import pytest
import timm
import torch
from helpers import TINY, same_state, snapshot
from torch import nn

import c2asr_lib as cl
from c2asr_lib.methods import METHODS, find_method

SMALL = TINY | {"stop_after": 2, "epochs": 1, "train_per_class": 2, "test_per_class": 1, "batch_size": 6, "knn_k": 3}
SMALL |= {"displacement": 0, "moco_queue": 10, "progress": False}
OWN = {"c2asr": {"stability_views": 1}, "gss": {"comparisons": 1}, "dualnet": {"slow_rounds": 1}}
NEEDS_LEVELS = ("pnn", "ctn", "dualnet")
ACCEPTS_ANY = [name for name in METHODS if name not in NEEDS_LEVELS]
KEEPS_STATISTICS = [name for name in ACCEPTS_ANY if name != "recalibration"]
SELF_SUPERVISED = [name for name in ACCEPTS_ANY if "labels" not in find_method(name).needs]


class Network(nn.Module):
    """It has a weight that it never uses, as many published networks do, and calls `view` on a feature map."""

    mean, std = (0.2, 0.3, 0.4), (0.5, 0.6, 0.7)

    def __init__(self):
        super().__init__()
        self.early = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU())
        self.late = nn.Sequential(nn.Conv2d(4, 6, 3, 2, bias=False), nn.BatchNorm2d(6))
        self.spare = nn.Linear(1, 1)

    def forward(self, images):
        return self.late(self.early(images)).view(len(images), -1)


def run(name, **changes):
    return cl.run(name, **SMALL | OWN.get(name, {}) | changes)


@pytest.mark.parametrize(
    ("name", "objective"), [*((name, None) for name in KEEPS_STATISTICS), ("cassle", "byol"), ("c2asr", "moco")]
)
def test_what_is_frozen_stays_as_it_came_and_the_rest_learns(name, objective):
    network = Network()
    network.late[1].running_mean.fill_(0.3)
    start = snapshot(network)
    result = run(name, backbone=network, freeze_through="early", **{"objective": objective} if objective else {})

    assert same_state(start, snapshot(network)), "the caller's own module has changed"
    # Teachers and momentum targets are copies, and must keep the statistics too.
    for trained in (part for part in result.learner.modules() if isinstance(part, Network)):
        changed = {key for key, value in trained.state_dict().items() if not torch.equal(value, start[key])}
        assert trained.state_dict().keys() == start.keys()
        assert changed - {"spare.weight", "spare.bias"} == {"late.0.weight", "late.1.weight", "late.1.bias"}


@pytest.mark.parametrize(("name", "layer"), [("pnn", "own.stem"), ("ctn", "stem"), ("dualnet", "slow.stem")])
def test_the_kits_own_backbones_can_be_frozen_too(name, layer):
    seen = []

    def look(t, learner):
        backbone = learner.objective.encoder.backbone
        seen.append((snapshot(backbone.get_submodule(layer)), snapshot(backbone)))

    run(name, freeze_through=layer, after_task=look)
    (first_stem, first), (second_stem, second) = seen
    assert not same_state(first, second)
    assert second_stem["1.running_mean"].eq(0).all()
    assert second_stem["1.weight"].eq(1).all()
    assert same_state(first_stem, second_stem) or name == "pnn"  # whose second column is new


@pytest.mark.parametrize("name", SELF_SUPERVISED)
def test_a_vision_transformer_trains(name):
    result = run(name, backbone="timm:test_vit", pretrained=False, image_size=32)
    assert isinstance(result.encoder.trunk.network, timm.models.VisionTransformer)
    assert result.encoder.trunk.network.blocks[0].norm1.weight.ne(1).any()


@pytest.mark.parametrize(
    ("name", "changes"), [*((name, {}) for name in NEEDS_LEVELS), ("offline", {"network": "fast_slow"})]
)
def test_a_method_that_needs_inner_levels_says_so_before_any_download(name, changes, monkeypatch):
    monkeypatch.delattr(timm, "create_model")
    with pytest.raises(cl.KitError, match=f"{name} builds on the inner levels .* cannot use timm:resnet18"):
        cl.run(name, "adapt", **changes)


@pytest.mark.parametrize("name", ["si", "c2asr", "average"])
def test_a_paused_run_ends_as_an_unbroken_one(name, tmp_path):
    network, answers = Network(), iter([False] * 7 + [True])
    with pytest.raises(cl.Paused, match="task 2"):
        run(name, backbone=network, epochs=2, out=tmp_path, stop=lambda: next(answers))
    resumed, unbroken = run(name, backbone=network, epochs=2, out=tmp_path), run(name, backbone=network, epochs=2)
    assert same_state(snapshot(resumed.learner), snapshot(unbroken.learner))
