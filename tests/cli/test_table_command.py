"""The tables' rows and figures, and `c2asr table` as a user types it."""

import csv
import json

import pytest
from helpers import TINY, write_cifar

from c2asr_lib import KitError, cli
from c2asr_lib.cli import reporting
from c2asr_lib.errors import Diverged
from c2asr_lib.methods import find_method
from c2asr_lib.studies.jobs import do_missing, find_jobs
from c2asr_lib.studies.tables import TABLES, matrix_key, plan_table
from c2asr_lib.training import run as run_module

QUICK = TINY | {"epochs": 1, "stability_views": 1}
QUICK_FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


def figures(table, method, dataset, objective=None, **fixed):
    (row,) = (
        row
        for row in TABLES[table].rows
        if (row.method, row.dataset, row.fixed.get("objective")) == (method, dataset, objective)
        and fixed.items() <= row.fixed.items()
    )
    return row.figures


@pytest.mark.parametrize(
    ("dataset", "gains", "drops"),
    [
        ("cifar10", (1.47, 1.24), (0.33, 0.15)),
        ("cifar100", (0.82, 1.08), (2.49, 0.85)),
        ("tinyimagenet", (1.19, 0.84), (0.46, 0.19)),
    ],
)
def test_table_1_gives_the_margins_that_the_papers_prose_states(dataset, gains, drops):
    ours, *rivals = (figures("c2asr-1", method, dataset) for method in ("c2asr", "lump", "cassle"))
    assert [ours["accuracy"].mean - rival["accuracy"].mean for rival in rivals] == pytest.approx(gains)
    assert [rival["forgetting"].mean - ours["forgetting"].mean for rival in rivals] == pytest.approx(drops)


def test_figures_lie_in_the_rows_and_columns_that_the_papers_give_them():
    assert figures("c2asr-1", "pnn", "tinyimagenet", "supervised") == {"accuracy": (64.38, 0.92)}
    assert figures("c2asr-2", "gss", "cifar10", "supervised")["cifar100"] == (18.21, 0.39)
    assert figures("c2asr-2", "c2asr", "cifar100") == {
        "mnist": (93.09, 1.38),
        "fashion_mnist": (82.04, 0.54),
        "svhn": (56.31, 1.85),
        "cifar10": (67.74, 0.97),
    }
    assert figures("c2asr-3", "lump", "cifar10", "byol") == {"accuracy": (91.14, 0.48), "forgetting": (2.61, 0.37)}
    for method in ("finetune", "lump", "cassle", "c2asr"):
        assert figures("c2asr-3", method, "cifar10", "simsiam") == figures("c2asr-1", method, "cifar10")
    matrix = figures("c2asr-4", "c2asr", "cifar10")
    lost = [matrix[matrix_key(task, task)].mean - matrix[matrix_key(4, task)].mean for task in range(4)]
    assert lost == pytest.approx([1.61, 4.25, 2.45, 1.99])  # as the prose has them
    mini = ("miniimagenet", "supervised")
    assert figures("dualnet-2", "derpp", *mini, setting="task_free")["fm"] == (37.52, 2.83)
    assert figures("dualnet-3", "offline", *mini, network="slow", augment=True) == {"accuracy": (75.46, 0.97)}
    others = [row for name in ("dualnet-online", "dualnet-semi") for row in TABLES[name].rows if row.figures]
    assert [(row.method, row.figures) for row in others] == [("dualnet", {"accuracy": (73.20, 0.68)})]


@pytest.mark.parametrize(
    ("name", "small", "paper"),
    [
        ("c2asr-1", 15, 45),
        ("c2asr-2", 13, 26),
        ("c2asr-3", 16, 16),
        ("c2asr-4", 4, 4),
        ("dualnet-2", 4, 4),
        ("dualnet-3", 6, 6),
        ("dualnet-online", 16, 32),
        ("dualnet-semi", 8, 8),
    ],
)
def test_each_table_expands_at_each_preset(name, small, paper):
    plans = {preset: plan_table(name, preset, seeds=[10]) for preset in ("lesson", "laptop", "paper")}
    assert [len(runs) for runs in plans.values()] == [small, small, paper]
    used = {data for run in plans["lesson"] for data in (run.config.dataset, *(t.dataset for t in run.targets))}
    assert used == {"digits_fashion"}
    assert name in reporting._TABLE_HELP


def test_a_change_reaches_the_rows_that_leave_it_open():
    runs = plan_table("c2asr-1", "paper", {"objective": "byol", "dataset": "svhn", "repulsion": "false"})
    assert [run.config.seed for run in runs] == [10] * 15 + [11] * 15 + [12] * 15
    assert [run.config.objective for run in runs[:15]] == ["supervised"] * 7 + ["byol"] * 8
    assert [run.config.method for run in runs if run.config.settings.get("repulsion") is False] == ["c2asr"] * 3
    assert {(run.config.epochs, run.config.patience) for run in plan_table("dualnet-2", "paper")} == {(20, 3)}
    last = plan_table("c2asr-2", "paper", seeds=[10])[-1]
    assert [target.dataset for target in last.targets] == ["mnist", "fashion_mnist", "svhn", "cifar10"]


def test_a_table_resumes_and_a_diverged_run_leaves_a_marked_gap(tmp_path, monkeypatch, capsys):
    def diverge(self, batch, progress):
        raise Diverged("Training diverged.")

    command = ["table", "c2asr-4", "--out", str(tmp_path), "--seeds", "10", "--set", "stop_after=2", *QUICK_FLAGS]
    monkeypatch.setattr(find_method("lump"), "observe", diverge)
    assert cli.main(command) == 0
    assert len(list(tmp_path.glob("*/result.json"))) == 3
    first = capsys.readouterr().out
    (gap,) = (line for line in first.splitlines() if line.startswith("lump "))
    assert gap.split() == ["lump", "0", "of", "1", "–", "–", "–", "diverged:", "seed", "10"]
    assert "dataset=digits_fashion (cifar10)" in (tmp_path / "c2asr-4.md").read_text(encoding="utf-8")

    (folder,) = tmp_path.glob("*-c2asr-*")
    with (tmp_path / "c2asr-4.csv").open(encoding="utf-8") as file:
        cell = [
            r
            for r in csv.DictReader(file)
            if (r["method"], r["row"], r["metric"]) == ("c2asr", "after task 2", "task 1")
        ]
    measured = json.loads((folder / "result.json").read_text())["accuracy_matrix"][1][0]
    assert {row["origin"]: float(row["mean"]) for row in cell} == {"measured": measured, "quoted": 95.74}

    folder.rename(tmp_path / "renamed")
    monkeypatch.setattr(run_module, "train", lambda *arguments: pytest.fail("a run was repeated"))
    monkeypatch.setattr(reporting, "publish", lambda *arguments: None)  # drawing is slow
    assert cli.main(command) == 0
    assert "4 of 4 runs are already" in capsys.readouterr().out
    assert cli.main([*command, "--dry-run"]) == 0
    states = [line.split()[0] for line in capsys.readouterr().out.splitlines()[:4]]
    assert states == ["finished", "diverged", "finished", "finished"]

    (next(tmp_path.glob("*-cassle-*")) / "result.json").write_text("{")
    assert cli.main(command) == 2
    assert "result.json is damaged" in capsys.readouterr().err


def test_table_2_on_the_embedded_images_trains_on_digits_and_scores_garments(tmp_path):
    runs = plan_table("c2asr-2", changes=QUICK, seeds=[10])[-2:-1]
    record = do_missing(find_jobs(runs, tmp_path), tmp_path, None, print)[0].record
    protocol = record.evaluations[0].protocol
    assert (record.config.stop_after, protocol.classes, protocol.train_images, protocol.test_images) == (
        2,
        10,
        3500,
        1500,
    )
    (record.folder / "evaluation-digits_fashion-unseen.json").unlink()
    (again,) = do_missing(find_jobs(runs, tmp_path), tmp_path, None, print)
    assert again.record == record  # scored again, with `train_seconds` unchanged
    with pytest.raises(KitError, match="Keep stop_after below tasks"):
        plan_table("c2asr-2", changes={"stop_after": 4})


def test_a_dry_run_needs_no_data_and_writes_nothing(tmp_path, capsys):
    assert cli.main(["table", "dualnet-3", "--preset", "paper", "--dry-run", "--out", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out.count("to train") == 30
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("c2asr1", "Did you mean 'c2asr-1'?"),
        ("c2asr-1 --preset papr", "Did you mean 'paper'?"),
        ("c2asr-1 --set epoch=1", "Did you mean 'epochs'?"),
        ("c2asr-1 --set slow_lr=1", "Unknown key of c2asr-1's methods"),
        ("c2asr-1 --set beta_end=-1", "beta_end='-1' is not allowed"),
        ("c2asr-1 --set seed=1", "--seeds"),
        ("c2asr-1 --set method=lump", "set method themselves"),
        ("c2asr-3 --set objective=byol", "set objective themselves"),
        ("c2asr-4 --seeds 10,x", "whole numbers"),
        ("c2asr-4 --seeds 10,-1", "greater than or equal to 0"),
        ("c2asr-4 --set train_per_class=351", "Choose 1 to 350"),
        ("c2asr-1 --preset paper --data-dir . --seeds 10", "No CIFAR-100 in"),
        ("c2asr-2 --dataset cifar10 --data-dir . --set train_per_class=2 --seeds 10", "No MNIST in"),
        ("dualnet-semi --set train_per_class=1 --set batch_size=5", "no batch with labels"),
    ],
)
def test_bad_input_stops_a_table_before_any_training(arguments, message, tmp_path, small_cifar, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_cifar(tmp_path)
    monkeypatch.setattr(run_module, "train", lambda *arguments: pytest.fail("training began"))
    assert cli.main(["table", *arguments.split(), "--out", "out"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
