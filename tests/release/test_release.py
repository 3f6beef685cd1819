"""Today's code against what release 63ca45c did and stored."""

import json
import lzma
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from release import pins

import c2asr_lib as cl

PINNED = Path(__file__).with_name("63ca45c")
RELEASED_METHODS = "finetune multitask c2asr lump cassle si der pnn agem gss dualnet er derpp ctn offline"

each_method = pytest.mark.parametrize("method", RELEASED_METHODS.split())


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(PINNED / "runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def stored_result(runs, method):
    return json.loads((runs / "finished" / method / "result.json").read_text(encoding="utf-8"))


def assert_trained_alike(result, runs, method):
    """To within another processor's rounding. Other batches or views move a loss much further."""
    stored = stored_result(runs, method)
    assert result.updates == stored["updates"]
    epochs = list(zip(result.history, stored["history"], strict=True))
    # By C²ASR's last epoch, the choice of convolution kernel alone can move its loss by 2%. The epoch before it
    # already has every teacher and the final buffer.
    for epoch, pinned in epochs[:-1] if method == "c2asr" else epochs:
        assert {name: epoch[name] for name in pinned} == pytest.approx(pinned, rel=2e-3, abs=2e-3)


def upgrade_step(method, preset, pinned):
    """What the changelog says to add, where a default at `paper` now follows its source."""
    if preset != "paper" or pinned is None or method in ("c2asr", "cassle", "er", "derpp", "ctn", "offline"):
        return {}
    if method == "dualnet" and pinned["setting"] == "task_aware":
        return {"soft_label_weight": 2}
    if method == "dualnet":
        return {"stale_soft_labels": True} if pinned["variant"] == "as_released" else {}
    weight = {"penalty_weight": 100} if method == "si" and pinned["objective"] != "supervised" else {}
    return {"batch_size": 128, "lr": 0.015} | weight


@each_method
def test_a_tiny_run_has_the_releases_losses(method, runs):
    assert_trained_alike(pins.tiny_run(method, None), runs, method)


@each_method
def test_a_run_that_the_release_paused_is_finished(method, runs, tmp_path, caplog):
    out = shutil.copytree(runs / "paused" / method, tmp_path / method)
    assert_trained_alike(pins.tiny_run(method, out), runs, method)
    assert "Carrying on after step" in caplog.text
    assert "Cannot restore" not in caplog.text


@each_method
def test_a_run_that_the_release_finished_opens_whole_and_is_not_repeated(method, runs, caplog):
    out, stored = runs / "finished" / method, stored_result(runs, method)
    result = pins.tiny_run(method, out)
    assert "already holds this run" in caplog.text
    assert stored.pop("config").items() <= result.config.model_dump().items()
    del stored["format_version"]
    assert {name: getattr(result, name) for name in stored} == stored

    weights = torch.load(out / "encoder.pt", weights_only=True)["weights"]
    torch.testing.assert_close(result.encoder.trunk.state_dict(), weights, rtol=0, atol=0)
    assert cl.load_encoder(out)(torch.rand(2, 1, 28, 28)).shape == (2, 16)


@each_method
def test_settings_resolve_as_they_did(method):
    every_case = json.loads(lzma.decompress((PINNED / "settings.json.xz").read_bytes()))
    cases = [case for case in every_case if case[0] == method]
    assert len(cases) == 270
    for _, preset, changes, pinned in cases:
        today = pins.resolved(method, preset, changes | upgrade_step(method, preset, pinned))
        if pinned is None:
            assert today is None, (preset, changes)
        else:
            assert {key: today[key] for key in pinned} == pinned, (preset, changes)


def test_every_command_keeps_its_flags():
    today = pins.flags()
    for command, pinned in json.loads((PINNED / "flags.json").read_text(encoding="utf-8")).items():
        assert {flag: today[command].get(flag) for flag in pinned} == pinned, command
        assert [flag for flag, rule in today[command].items() if rule["required"] and flag not in pinned] == []
