from pathlib import Path

import pytest
import torch
from helpers import TINY, write_cifar
from torch import nn

import c2asr_lib as cl
from c2asr_lib.objectives import OBJECTIVES
from c2asr_lib.support import files

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUICK = TINY | {"epochs": 1, "stop_after": 2, "progress": False}
RAMP = (torch.arange(28 * 28) % 251).to(torch.uint8).reshape(1, 1, 28, 28)


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def scored_features(learner, images):
    return learner.features(cl.Batch(images, torch.full((len(images),), -1))).detach()


@pytest.mark.parametrize(
    ("method", "changes"),
    [("finetune", {}), ("dualnet", {"backbone": "resnet18_pooled"}), ("ctn", {}), ("pnn", {"stop_after": 3})],
)
def test_the_stored_encoder_gives_the_features_that_knn_scored(method, changes, tmp_path):
    result = cl.run(method, out=tmp_path, **QUICK | changes)
    encoder, images = cl.load_encoder(tmp_path), noise(3, 1, 28, 28)
    expected = scored_features(result.learner, images)
    assert expected.std(dim=0).max() > 1e-4
    torch.testing.assert_close(encoder(images), expected)
    torch.testing.assert_close(result.encoder(images), expected)
    assert not any(module.training for module in encoder.modules())
    assert encoder(images).numpy().shape == (3, encoder.dim)


def test_a_colour_encoder_takes_grey_images_and_floats(tmp_path, small_cifar):
    write_cifar(tmp_path)
    result = cl.run("finetune", dataset="cifar10", data_dir=tmp_path, **QUICK | {"test_per_class": 1})
    grey = noise(2, 1, 50, 9)
    expected = scored_features(result.learner, grey.repeat(1, 3, 1, 1))
    for images in (grey, grey / 255, grey.double() / 255, grey.numpy()):
        torch.testing.assert_close(result.encoder(images), expected)


def test_a_grey_encoder_sees_the_luminance_of_colour_images():
    encoder, green = cl.load_encoder(FIXTURES / "encoder-v1.pt"), torch.zeros(1, 3, 28, 28)
    green[:, 1] = RAMP[:, 0] / 255
    torch.testing.assert_close(encoder(green), encoder(0.587 * RAMP / 255))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (RAMP[0], r"images\[None\]"),
        (noise(2, 28, 28, 3), "permute"),
        (RAMP.long(), "uint8"),
        (RAMP.float(), "run from 0 to 250"),
        (RAMP / 125 - 1, "leave normalising"),
    ],
)
def test_images_that_it_would_misread_are_refused(images, message):
    with pytest.raises(cl.KitError, match=message):
        cl.load_encoder(FIXTURES / "encoder-v1.pt")(images)


# What the learners that wrote these files gave for RAMP.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("encoder-v1.pt", [0.17426, 0.076665, 0.55612, 0.1044, 0.42973, 0.18879, 0.19613, 0.25175]),
        ("encoder-v1-fast-slow.pt", [0.00019172, 0, 0.0032562, 0.011819, 0, 0.011954, 0, 0]),
    ],
)
def test_format_1_still_opens_and_leaves_the_random_state_alone(name, expected):
    before = torch.get_rng_state()
    assert cl.load_encoder(FIXTURES / name)(RAMP)[0].tolist() == pytest.approx(expected, rel=1e-3, abs=1e-6)
    assert torch.get_rng_state().equal(before)


def test_a_missing_damaged_or_newer_file_is_named(tmp_path):
    path, whole = tmp_path / "encoder.pt", (FIXTURES / "encoder-v1.pt").read_bytes()
    with pytest.raises(cl.KitError, match=r"has no encoder\.pt"):
        cl.load_encoder(tmp_path)
    content = torch.load(FIXTURES / "encoder-v1.pt", weights_only=True)
    weights = content["weights"]["own.stem.0.weight"].numpy().tobytes()
    for damaged in (b"", whole[:-100], whole.replace(weights, bytes(len(weights)))):
        path.write_bytes(damaged)
        with pytest.raises(cl.KitError, match=r"encoder\.pt is damaged"):
            cl.load_encoder(tmp_path)
    for other, message in [
        (nn.Linear(1, 1), "damaged"),
        (content | {"weights": {}}, "damaged"),
        (content | {"format_version": 3}, "Upgrade"),
    ]:
        torch.save(other, path)
        with pytest.raises(cl.KitError, match=message):
            cl.load_encoder(tmp_path)


class OwnTrunk(cl.Learner):
    def build_objective(self):
        trunk = nn.Sequential(nn.Flatten(), nn.Linear(12 * 12, 8))
        trunk.dim = 8
        return OBJECTIVES["barlow"](self.config, self.spec, trunk)


class OwnFeatures(cl.Learner):
    def features(self, batch):
        return super().features(batch) + batch.task[:, None]  # unchanged on the first task


class OwnActivation(cl.Learner):
    def begin_task(self, t):
        self.objective.encoder.backbone.stem[2] = nn.Tanh()  # the weights still fit the kit's network


class OwnLayer(cl.Learner):
    def begin_task(self, t):
        self.objective.encoder.backbone.stem.append(nn.PReLU())


@pytest.mark.parametrize("method", [OwnTrunk, OwnFeatures, OwnActivation, OwnLayer])
def test_an_encoder_that_cannot_be_copied_faithfully_is_not_saved(method, tmp_path, caplog):
    (tmp_path / "encoder.pt").write_bytes((FIXTURES / "encoder-v1.pt").read_bytes())  # from an interrupted run
    assert cl.run(method, out=tmp_path, **QUICK).encoder is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["result.json", "run.log"]
    assert f"{method.__name__} leaves no encoder" in caplog.text


def test_saving_writes_the_encoder_first_and_a_finished_run_brings_it_back(tmp_path, monkeypatch):
    result = cl.run("finetune", **QUICK)
    present = []
    monkeypatch.setattr(files.os, "fsync", lambda file: present.append([p.name for p in tmp_path.glob("[!.]*")]))
    result.save(tmp_path)
    assert present == [[], ["encoder.pt"]]
    cl.Result.load(tmp_path).save(tmp_path)
    torch.testing.assert_close(cl.run("finetune", out=tmp_path, **QUICK).encoder(RAMP), result.encoder(RAMP))
