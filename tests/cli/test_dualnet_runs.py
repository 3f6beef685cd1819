"""The DualNet paper's methods through `c2asr run`, on each kind of data."""

import pytest
from helpers import write_cifar
from layouts import write_core50, write_miniimagenet
from online_helpers import CONTINUAL, spy, without_estimate

from c2asr_lib import Result, cli
from c2asr_lib.config import PRESETS
from c2asr_lib.data import Augment


@without_estimate
def run(out, method, preset, **settings):
    flags = [f"--set={key}={value}" for key, value in ({"device": "cpu", "width": 1} | settings).items()]
    assert cli.main(["run", "--method", method, "--preset", preset, "--out", str(out), *flags]) == 0
    return Result.load(out)


@pytest.fixture(scope="module")
def benchmarks(tmp_path_factory):
    return {
        "miniimagenet": write_miniimagenet(tmp_path_factory.mktemp("mini"), per_class=2),
        "core50": write_core50(tmp_path_factory.mktemp("core"), layout="bin"),
    }


@pytest.mark.parametrize("method", ["dualnet", "er"])
@pytest.mark.parametrize(("dataset", "tasks"), [("miniimagenet", 17), ("core50", 10)])
def test_the_paper_preset_on_its_benchmarks(method, dataset, tasks, benchmarks, tmp_path, monkeypatch, capsys):
    views = spy(monkeypatch, Augment, "distort")
    shrunk = {"train_per_class": 1, "test_per_class": 1, "stop_after": 2}
    result = run(tmp_path, method, "paper", dataset=dataset, data_dir=benchmarks[dataset], **shrunk)
    assert result.config.tasks == tasks
    assert result.updates == [2, 2]
    assert "replay" in result.history[-1]
    cuts = {(augment.crop, images.shape[-1], augment.size) for augment, images in views}
    assert cuts == ({("window", 128, 84)} if method == "dualnet" else set())
    assert capsys.readouterr().out.split("\n")[0].split()[-3:] == ["ACC", "FM", "LA"]


def test_a_stream_has_as_many_tasks_as_its_dataset(benchmarks, tmp_path):
    shrunk = {"backbone": "convnet", "image_size": 8, "steps": 1, "train_per_class": 1, "test_per_class": 1}
    result = run(tmp_path, "er", "paper", dataset="core50", data_dir=benchmarks["core50"], **shrunk)
    assert [len(row) for row in result.accuracy_matrix] == [10] * 10


@pytest.mark.parametrize("method", [*CONTINUAL, "offline"])
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("dataset", "tasks"), [("digits_fashion", 4), ("cifar10", 5)])
def test_every_preset_on_small_images(method, preset, dataset, tasks, tmp_path, small_cifar):
    shrunk = {"train_per_class": 2, "test_per_class": 1, "stop_after": 2, "epochs": 1}
    if preset == "adapt" and method in ("dualnet", "ctn"):  # which refuse its imported backbone
        shrunk |= {"backbone": "convnet", "width": 4}
    if method == "dualnet":
        shrunk |= {"slow_rounds": 1, "slow_steps": 1}
    if dataset == "cifar10":
        shrunk["data_dir"] = write_cifar(tmp_path)[0]
    result = run(tmp_path / "out", method, preset, dataset=dataset, **shrunk)
    assert (result.config.tasks, result.config.scorer) == (tasks, "classifier")
    assert len(result.accuracy_matrix) == (1 if method == "offline" else 2)
    assert ("replay" in result.history[-1]) == (method != "offline")
