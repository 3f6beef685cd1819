"""Figure 1's test on a frozen encoder."""

import torch
from helpers import same_state, snapshot
from torch import nn

import c2asr_lib as cl
from c2asr_lib.claims.catalogue import FrozenEncoder

SMALL = {"tasks": 1, "train_per_class": 5, "test_per_class": 1, "sample_size": 60, "batch_size": 50, "epochs": 2}


def run(network, **changes):
    return cl.run(FrozenEncoder.method, backbone=network, progress=False, **SMALL | changes)


def test_only_the_discriminator_learns_and_it_learns_to_tell_images_apart():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Flatten())
    result = run(network, epochs=60, freeze_statistics=False, crop_min_area=0.9, jitter_strength=0)

    assert same_state(snapshot(network), snapshot(result.encoder.trunk.network))
    assert result.images_backward == [0]
    (found,) = result.diagnostics
    assert found["p_same"] > found["p_same_of_different_images"] + 0.3
    assert -1 < found["rho_centrality"] < 1


def test_each_seed_tests_images_of_its_own():
    first, second = (set(run(nn.Conv2d(3, 4, 4, 4), seed=seed).learner.sample.tolist()) for seed in (0, 1))
    assert len(first) == len(second) == 60
    assert first != second
