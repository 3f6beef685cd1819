"""Each way of naming a backbone: what is trained, what is stored, and what is refused."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from os import environ

import pytest
import timm
import torch
import torch.nn.functional as F
from helpers import TINY, TINY_FLAGS, same_state, snapshot
from safetensors.torch import save_file
from torch import nn

import c2asr_lib as cl
from c2asr_lib.data import load_stream
from c2asr_lib.methods import find_method
from c2asr_lib.training.loop import build_learner
from c2asr_lib.training.resolve import configure

SMALL = TINY | {"stop_after": 1, "epochs": 1, "displacement": 0, "progress": False}
VIT = {"backbone": "timm:test_vit", "image_size": 32}
FACTORY = """
import torch
from torch import nn

def make():
    torch.manual_seed({seed})
    network = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.{activation}())
    network.mean, network.std = [0.1, 0.2, 0.3], [0.4, 0.5, 0.6]
    return network
"""
DINO = """
from transformers import AutoModel

def make():
    return AutoModel.from_pretrained("facebook/dinov2-small")
"""


def run(**changes):
    return cl.run("finetune", **SMALL | changes)


def start_of(preset="lesson", **changes):
    config = configure("finetune", preset, TINY | {"device": "cpu"} | changes)
    return build_learner(cl.Learner, config, load_stream(config).spec)


def write_factory(folder, seed=0, activation="ReLU"):
    (folder / "mine.py").write_text(FACTORY.format(seed=seed, activation=activation))
    return f"{folder / 'mine.py'}:make"


@pytest.fixture
def images():
    return torch.randint(256, (3, 3, 12, 12), dtype=torch.uint8)


def test_adapt_starts_from_timms_own_resnet_and_its_normalisation():
    learner, grey = start_of("adapt", image_size=64), torch.randint(256, (2, 1, 64, 64), dtype=torch.uint8)
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    # Even in training mode, since the statistics are frozen.
    features = learner.train().features(cl.Batch(grey, torch.zeros(2)))
    torch.testing.assert_close(features, reference((grey / 255 - mean) / std), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("changes", "pretrained", "frozen"),
    [
        ({}, True, True),
        ({"pretrained": False}, False, False),
        ({"freeze_statistics": False}, True, False),
        ({"backbone": "convnet"}, False, False),
    ],
)
def test_statistics_are_frozen_by_default_just_where_they_were_learned_before(changes, pretrained, frozen):
    config = configure("finetune", "adapt", changes)
    assert (config.pretrained, config.freeze_statistics) == (pretrained, frozen)


def test_backbone_and_heads_learn_at_their_own_rates():
    config = configure("c2asr", "lesson", TINY | {"lr": 0.25, "head_lr": 0.5})
    learner = build_learner(find_method("c2asr"), config, load_stream(config).spec)
    learner.adopt_new_modules()
    rates = {weight: group["lr"] for group in learner.optimizers["main"].param_groups for weight in group["params"]}
    parts = learner.objective.encoder.backbone, learner.objective.encoder.projector, learner.h
    assert [{rates[weight] for weight in part.parameters()} for part in parts] == [{0.25}, {0.5}, {0.5}]


@pytest.mark.parametrize("suffix", ["safetensors", "pth"])
def test_a_file_supplies_the_weights_and_position_embeddings_fit_the_size(suffix, tmp_path):
    published, file = timm.create_model("test_vit"), tmp_path / f"weights.{suffix}"  # with a classifier, at 160 pixels
    (save_file if suffix == "safetensors" else torch.save)(published.state_dict(), file)
    network = start_of(**VIT, backbone_weights=file).objective.encoder.backbone.network
    assert same_state(snapshot(network.blocks), snapshot(published.blocks))
    assert network.pos_embed.shape[1] == 1 + 2 * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("norm.bias"), "it lacks 'norm.bias'"),
        (lambda weights: weights.update({"blocks.9.x": torch.ones(1)}), "no place for 'blocks.9.x'"),
        (lambda weights: weights.update({"norm.bias": torch.ones(1)}), "does not fit .* size mismatch"),
    ],
)
def test_another_networks_weights_are_refused(change, message, tmp_path):
    weights = timm.create_model("test_vit").state_dict()
    change(weights)
    torch.save(weights, tmp_path / "weights.pth")
    with pytest.raises(cl.KitError, match=message):
        run(**VIT, backbone_weights=tmp_path / "weights.pth")


def test_without_the_hub_the_message_says_how_to_supply_weights(tmp_path):
    class Absent(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Absent) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-m", "c2asr_lib", "run", "--method", "average", "--preset", "adapt", *TINY_FLAGS]
        done = subprocess.run([*command, "--out", tmp_path / "run"], env=environ | hub, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 2
    assert "from timm/resnet18.a1_in1k on Hugging Face, and give it with --set backbone_weights=FILE" in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_timm_encoder_loads_without_its_starting_weights(tmp_path, images):
    torch.save(timm.create_model("test_vit").state_dict(), file := tmp_path / "weights.pth")
    result = run(**VIT, backbone_weights=file, out=tmp_path / "run")
    file.unlink()
    assert torch.equal(cl.load_encoder(tmp_path / "run")(images), result.encoder(images))
    assert json.loads((tmp_path / "run" / "result.json").read_text())["baselines"].keys() == {"pretrained", "pixels"}


def test_a_factorys_encoder_loads_without_its_file_and_normalises_as_it_asked(tmp_path, images):
    result = run(backbone=write_factory(tmp_path), out=tmp_path / "run")
    (tmp_path / "mine.py").unlink()
    mean, std = torch.tensor([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])[:, :, None, None]
    expected = result.learner.objective.encoder.backbone.network((images / 255 - mean) / std).mean(dim=(2, 3))
    encoder = cl.load_encoder(tmp_path / "run")
    for count in (1, 3):
        torch.testing.assert_close(encoder.eval()(images[:count]), expected[:count])
    assert result.backbone["features"] == 5


@pytest.mark.parametrize(
    "keeps_sign",
    [lambda pixels: pixels.sum() > -1e9, lambda pixels: not torch.compiler.is_exporting()],
    ids=["recording fails", "the recording is wrong"],
)
def test_a_network_that_cannot_be_recorded_still_has_its_weights_saved(keeps_sign, tmp_path, images, caplog):
    class Branching(nn.Conv2d):
        def forward(self, pixels):
            return super().forward(pixels if keeps_sign(pixels) else -pixels)

    result = run(backbone=Branching(3, 4, 3), out=tmp_path)
    assert "Its weights are saved, but loading them will need its code" in caplog.text
    with pytest.raises(cl.KitError, match="pass it again as backbone="):
        cl.load_encoder(tmp_path)
    with pytest.raises(cl.KitError, match="do not fit this network"):
        cl.load_encoder(tmp_path, backbone=Branching(3, 5, 3))
    assert torch.equal(cl.load_encoder(tmp_path, backbone=Branching(3, 4, 3))(images), result.encoder(images))


@pytest.mark.parametrize("edit", [{"seed": 1}, {"activation": "GELU"}], ids=["weights", "code"])
def test_an_edited_factory_is_never_answered_with_the_old_run(edit, tmp_path, caplog):
    name = write_factory(tmp_path)
    run(backbone=name, out=tmp_path / "finished")
    with pytest.raises(cl.Paused):
        run(backbone=name, out=tmp_path / "paused", stop=lambda: True)
    run(backbone=name, out=tmp_path / "finished")
    assert "already holds this run" in caplog.text

    write_factory(tmp_path, **edit)
    for folder in ("finished", "paused"):
        with pytest.raises(cl.KitError, match="from another backbone"):
            run(backbone=name, out=tmp_path / folder)


def test_pretrained_false_draws_a_users_weights_anew_for_each_seed(tmp_path, caplog):
    name = write_factory(tmp_path)  # which always returns the same weights
    loaded = run(backbone=name)
    assert "its BatchNorm is blank. If it is new, set pretrained=false" in caplog.text
    first, again, second = (run(backbone=name, pretrained=False, seed=seed) for seed in (0, 0, 1))
    assert first.backbone == again.backbone
    assert len({result.backbone["weights_digest"] for result in (loaded, first, second)}) == 3
    assert "random_encoder" in first.baselines


def test_a_module_is_known_by_its_weights(tmp_path):
    first = run(backbone=nn.Conv2d(3, 4, 3), out=tmp_path)
    assert first.config.backbone.startswith("python:Conv2d#")
    with pytest.raises(cl.KitError, match="holds a different run: backbone is"):
        run(backbone=nn.Conv2d(3, 4, 3), out=tmp_path)
    with pytest.raises(cl.KitError, match="Pass it again as backbone="):
        cl.run(**cl.Result.load(tmp_path).config.flat())


@pytest.mark.parametrize("first", [{}, VIT | {"pretrained": False, "freeze_through": "blocks.0"}], ids=["kit", "timm"])
def test_a_run_starts_where_an_earlier_one_ended(first, tmp_path, images):
    earlier = run(**first, out=tmp_path / "first")
    settings = {key: value for key, value in SMALL.items() if key != "image_size"}
    later = cl.run("finetune", **settings, backbone=tmp_path / "first", out=tmp_path / "second")
    assert later.baselines["pretrained"] == earlier.accuracy
    assert later.backbone["name"] == earlier.config.backbone
    assert all(weight.requires_grad for weight in later.learner.objective.parameters())
    assert cl.run("finetune", **settings, backbone=earlier.encoder).history == later.history

    (tmp_path / "first" / "encoder.pt").unlink()
    features = cl.load_encoder(tmp_path / "second")(images)
    assert torch.equal(features, later.encoder(images))
    assert not torch.allclose(features, earlier.encoder(images))


def test_dinov2_trains_through_a_factory(tmp_path, images):
    (tmp_path / "dino.py").write_text(DINO)
    changes = {"backbone": f"{tmp_path / 'dino.py'}:make", "image_size": 28, "freeze_through": "encoder.layer.10"}
    result = run(**changes, lr=1e-4, train_per_class=2, test_per_class=1, out=tmp_path / "run")
    (tmp_path / "dino.py").unlink()
    features = cl.load_encoder(tmp_path / "run")(images)
    assert features.shape == (3, 384)
    assert F.cosine_similarity(features, result.encoder(images)).min() > 0.9999


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "timm:resnet18.a1_in1"}, "Did you mean timm:resnet18.a1_in1k"),
        ({"backbone": "resnet50"}, "Unknown backbone 'resnet50'.* Or give timm:NAME"),
        ({"backbone": "absent.py:make"}, "absent.py, which does not exist"),
        ({"backbone": "no_such_package.models:make"}, "which is not installed"),
        ({"backbone": "torch.nn:Nothing"}, "defines nothing called 'Nothing'"),
        ({"backbone": "torch.nn:Linear"}, "raised TypeError"),
        ({"backbone": "platform:machine"}, "It must return an nn.Module"),
        ({"backbone": nn.ParameterList([torch.ones(1)]), "pretrained": False}, "it has no reset_parameters"),
        (VIT | {"backbone_weights": __file__, "pretrained": False}, "both decide the starting weights"),
        ({"backbone": nn.Conv2d(3, 4, 3).requires_grad_(False)}, "has no weight to train"),
        ({"backbone": nn.Conv2d(3, 4, 13)}, "fails on images of 3×12×12"),
        ({"backbone": nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(2))}, r"returns a tensor \[2, 4, 100\]"),
        ({"backbone": 5}, "backbone=5 is not allowed"),
        ({"pretrained": True}, "The kit's convnet has no pretrained weights"),
        (VIT | {"backbone_weights": "absent.pth"}, "absent.pth is not a file"),
        (VIT | {"backbone_weights": __file__}, "cannot be read"),
        ({"backbone": __file__}, "For code, write file.py:factory"),
        ({"freeze_through": "layer2"}, "not a layer of the backbone. Choose from: 'stem', .*'stages.2'"),
        ({"freeze_through": "stages"}, "leaves the backbone nothing to learn"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(cl.KitError, match=message):
        run(**changes)
