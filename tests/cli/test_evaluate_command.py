"""`c2asr evaluate`, as a user types it."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY
from layouts import write_mnist, write_svhn
from sklearn.neighbors import KNeighborsClassifier

import c2asr_lib as cl
from c2asr_lib import cli
from c2asr_lib.data import DATASETS, catalogue
from c2asr_lib.data.batch import Splits
from c2asr_lib.studies import transfer


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, cl.run("finetune", out=folder, progress=False, **TINY | {"knn_k": 7, "knn_temperature": 0.01})


@pytest.fixture
def run_dir(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "run")


def evaluate(run_dir, dataset, *flags):
    assert cli.main(["evaluate", str(run_dir), "--dataset", dataset, "--data-dir", str(run_dir.parent), *flags]) == 0
    return json.loads((run_dir / f"evaluation-{dataset}.json").read_text(encoding="utf-8"))


def test_knn_agrees_with_scikit_learn_under_the_targets_normalisation(trained, run_dir, monkeypatch, capsys):
    embedded = DATASETS["digits_fashion"].read(None)
    train, test = (split[split.labels >= 10][::step] for split, step in ((embedded.train, 6), (embedded.test, 5)))
    garments = catalogue.Dataset(lambda folder: Splits(train, test), (), 5, 1, (0.2190,), (0.3318,))
    monkeypatch.setitem(DATASETS, "fashion_mnist", garments)
    before = (run_dir / "result.json").read_bytes()
    stored = evaluate(run_dir, "fashion_mnist")

    def features(split):
        view = F.interpolate(split.images / 255, 12, mode="bilinear", antialias=True)
        return trained[1].learner.objective.encoder.backbone((view - 0.2190) / 0.3318).detach().double().numpy()

    knn = KNeighborsClassifier(7, metric="cosine", weights=lambda distance: np.exp(-distance / 0.01))
    expected = 100 * knn.fit(features(train), train.labels).score(features(test), test.labels)
    assert expected > 30
    assert stored["knn_accuracy"] == pytest.approx(expected, abs=0.4)  # one image, for a tie lost to rounding
    assert stored["linear_probe"]["accuracy"] > 30
    assert stored["format_version"] == 2
    protocol = stored["protocol"]
    assert [protocol[key] for key in ("classes", "train_images", "test_images", "knn_k")] == [10, 584, 300, 7]
    assert (protocol["mean"], protocol["std"], protocol["knn_temperature"]) == ([0.2190], [0.3318], 0.01)
    assert f"{stored['knn_accuracy']:.1f}" in capsys.readouterr().out
    assert (run_dir / "result.json").read_bytes() == before


def test_each_dataset_keeps_its_file_and_skipping_the_probe_keeps_an_earlier_one(run_dir):
    write_svhn(write_mnist(run_dir.parent))
    assert evaluate(run_dir, "mnist", "--no-probe")["linear_probe"] is None
    svhn = evaluate(run_dir, "svhn")
    assert svhn["protocol"]["mean"] == [pytest.approx(0.299 * 0.4914 + 0.587 * 0.4822 + 0.114 * 0.4465)]
    assert "20 training and 10 test images" in svhn["protocol"]["notes"][0]
    assert evaluate(run_dir, "svhn", "--no-probe") == svhn
    assert (run_dir / "evaluation-mnist.json").exists()


def test_a_k_above_the_targets_size_is_reduced_noticed_and_recorded(tmp_path, caplog):
    cl.run("finetune", out=tmp_path / "run", progress=False, stop_after=1, **TINY | {"knn_k": 50})
    write_svhn(tmp_path)
    assert evaluate(tmp_path / "run", "svhn", "--no-probe")["protocol"]["knn_k"] == 20
    assert "only 20 training images, so kNN uses that k" in caplog.text


def test_the_probe_learns_from_the_training_images_and_is_scored_on_the_test_images():
    bank = torch.tensor([[0.0, 500], [0.001, 500], [0.01, 500], [0.011, 500]])  # separable only once standardised
    queries = torch.tensor([[0.0, 500], [0.002, 500], [0.009, 500], [0.02, 500]])
    probe = transfer.linear_probe(bank, torch.tensor([3, 3, 8, 8]), queries, torch.tensor([3, 3, 8, 3]))
    assert (probe.accuracy, probe.converged) == (75, True)


@pytest.mark.parametrize(
    ("arguments", "remove", "message"),
    [
        ("run --dataset mnsit", None, "Did you mean 'mnist'?"),
        ("nowhere --dataset mnist", None, "nowhere is not a folder"),
        ("run --dataset mnist", "encoder.pt", "has no encoder.pt"),
        ("run --dataset mnist", "result.json", "Cannot read"),
        ("run --dataset mnist", None, "No MNIST in"),
        ("run --dataset mnist --device tpu", None, "Unknown device"),
    ],
)
def test_bad_input_gets_a_message(arguments, remove, message, run_dir, monkeypatch, capsys):
    monkeypatch.chdir(run_dir.parent)
    if remove:
        (run_dir / remove).unlink()
    assert cli.main(["evaluate", *arguments.split(), "--data-dir", "."]) == 2
    assert message in capsys.readouterr().err
    assert not list(run_dir.glob("evaluation*"))
