"""Reports, figures, tuning, sweeps and evaluation, for runs with imported backbones, named tasks or missing labels."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
from own_images import write_classes, write_grey
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import c2asr_lib as cl
from c2asr_lib import KitError, Result, claims, cli, plots
from c2asr_lib.config import PRESETS, Config
from c2asr_lib.store.result import summary_table
from c2asr_lib.store.scan import find_records
from c2asr_lib.studies import jobs
from c2asr_lib.studies.report import as_text, build_report
from c2asr_lib.studies.report.figure import draw
from c2asr_lib.studies.report.formats import as_csv, as_markdown
from c2asr_lib.studies.report.latex import as_latex
from c2asr_lib.studies.tables import plan_table
from c2asr_lib.studies.tuning import tune
from c2asr_lib.sweeps.grid import expand
from c2asr_lib.sweeps.sweep_file import read_sweep
from c2asr_lib.training.resolve import configure

ODD = r"=a|$\z{$"
NET = "/code/net.py:make"
FACTORY = """
import torch

def make():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU())
"""
SMALL = {"scenario": "domain", "image_size": 8, "epochs": 1, "projector_dim": 8, "knn_k": 3, "extendable": False}
UNLABELLED = {
    "accuracy_matrix": [[None], [None] * 2, [None] * 3],
    "all_class_accuracy": None,
    "baselines": {"pretrained": None, "pixels": None},
    "all_class_baselines": {"pretrained": None, "pixels": None},
    "task_baselines": {"pretrained": [None] * 3, "pixels": [None] * 3},
    "proxy_matrix": [[10.0, None, None], [10.0, 20.0, None], [10.0, 20.0, 60.0]],
    "proxy_baseline": [10.0, 10.0, 40.0],
}


def made_up(method="finetune", seed=10, last=(60, 80), weights="w", source="s", own=(), **changes):
    """Three tasks, of which the second has no labels. The pretrained encoder scores 70 and 74, so 72."""
    settings = {"dataset": "/data/pics", "scenario": "domain", "tasks": 3, "backbone": NET, "preset": "adapt"}
    settings |= {"method": method, "seed": seed, "pretrained": True, "freeze_statistics": True}
    settings["settings"] = configure(method, "adapt", {}).settings
    config = Config.parse(PRESETS["adapt"] | settings | changes)
    start = "pretrained" if config.pretrained else "random_encoder"
    measured = {
        "accuracy_matrix": [[90.0, None, None], [85.0, None, None], [last[0], None, last[1]]],
        "all_class_accuracy": 50.0,
        "baselines": {start: 72.0, "pixels": 40.0},
        "all_class_baselines": {start: 55.0, "pixels": 30.0},
        "task_baselines": {start: [70.0, None, 74.0], "pixels": [35.0, None, 45.0]},
        "proxy_matrix": [[None] * 3, [None, 31.0, None], [None, 33.0, None]],
        "proxy_baseline": [None, 21.0, None],
        "task_names": [ODD, "june", "july"],
        "backbone": {"name": config.backbone, "features": 4, "weights_digest": weights, "source_digest": source},
        "history": [{"stage": stage, "ssl": 1.0} for stage in range(3)],
    }
    usual = {"knn_k_used": [3] * 3, "updates": [1] * 3, "train_seconds": 1.0, "environment": {}}
    return Result(config=config, **usual | measured | dict(own))


@pytest.fixture
def report(tmp_path):
    def report(*results):
        for number, result in enumerate(results):
            result.save(tmp_path / str(number), with_paths=True)
        return build_report(*find_records(tmp_path), tmp_path)

    return report


def means(block):
    return {
        line.label: [value.mean if (value := line.measured.get(column)) else None for column in block.columns]
        for line in block.lines
    }


def texts(labels):
    return [label.get_text() for label in labels]


def test_a_report_knows_a_methods_own_defaults_when_the_images_are_gone(report):
    whole = report(made_up("average", lr=0.0003, batch_size=32), made_up("lump", settings={"mixup_alpha": 7}))
    assert list(means(whole.blocks[0]))[:2] == ["average", "lump mixup_alpha=7"]


def test_a_report_sets_each_task_beside_the_pretrained_encoder_and_says_who_did_not_beat_it(report):
    whole = report(made_up(), made_up(seed=11, last=(64, 84)), made_up("lump", last=(80, 80), width=8))
    scores, tasks, proxies = whole.blocks
    assert scores.title == "pics by domain, simclr, pretrained net.py:make, adapt preset. kNN scores"
    assert means(scores)["finetune"] == [72, 28, 50, 33]
    assert means(scores)["pretrained encoder"] == [72, None, 55, 21]
    assert scores.notes[0] == "finetune did not beat the pretrained encoder: 72.00 against 72.00."
    assert scores.notes[1].startswith("The gain on 'june' is unknown.")
    assert tasks.columns == [ODD, "july"]
    assert means(tasks) == {
        "finetune": [62, 82],
        "lump": [80, 80],
        "pretrained encoder": [70, 74],
        "raw pixels": [35, 45],
    }
    assert (proxies.columns, means(proxies)) == (["june"], {"finetune": [33], "lump": [33], "pretrained encoder": [21]})

    assert r"| =a\|\$\\z{\$, measured |" in as_markdown(whole)
    assert r"& =a\textbar{}\$\textbackslash{}z\{\$ &" in as_latex(whole)
    assert next(r for r in csv.DictReader(io.StringIO(as_csv(whole))) if r["kind"] == "tasks")["metric"] == f"'{ODD}"
    figure = draw(whole)
    figure.draw_without_rendering()  # as a formula, \z{ would raise
    assert {f"{ODD}: accuracy (%)", "june: proxy (%)"} <= {axis.get_xlabel() for axis in figure.axes}


def test_without_labels_a_report_has_dashes_and_the_proxy(report):
    text = " ".join(as_text(report(made_up(own=UNLABELLED))).split())
    assert "finetune 1 – – – 30.00 pretrained encoder 1 – – – 20.00 No task has labels" in text
    assert "did not beat" not in text
    lines = [" ".join(line.split()) for line in summary_table([made_up(own=UNLABELLED)]).splitlines()]
    assert lines[0].endswith("proxy")
    assert lines[1:3] == ["finetune – – – 30.0", "pretrained encoder – – – 20.0"]


FEWER = {"accuracy_matrix": [[90.0, None, None], [85.0, None, None], [None, None, 80.0]]}
TIMM, EXTENDS = {"backbone": "timm:test_resnet", "source": None}, {"extends": "0123"}


@pytest.mark.parametrize(
    ("shared", "other", "together"),
    [
        ({}, {"source": "edited"}, False),
        (TIMM, {"weights": "v"}, False),
        ({"backbone_weights": "/w.pth"}, {"weights": "v"}, False),
        (TIMM | {"pretrained": False}, {"weights": "v"}, True),
        ({"pretrained": False}, {"source": "edited"}, False),
        ({}, {"weights": "v"}, True),  # a factory that draws its weights
        ({}, {"own": FEWER}, False),
        ({}, {"own": {"task_names": ["a", "b", "c"]}}, False),
        (EXTENDS, {"own": {"task_baselines": {"pretrained": [70.0, None, 74.0], "pixels": [1.0, None, 45.0]}}}, False),
    ],
)
def test_seeds_are_averaged_only_from_one_start_and_over_the_same_tasks(shared, other, together, report):
    runs = [made_up(**shared), made_up(seed=11, **shared | other)]
    seeds = [block.lines[0].seeds for block in report(*runs).blocks if block.kind == "scores"]
    assert sorted(seeds) == ([[10, 11]] if together else [[10], [11]])
    if together:
        plots.comparison(runs)
    else:
        with pytest.raises(KitError, match="Plot them apart"):
            plots.comparison(runs)


def test_a_factory_whose_weights_two_seeds_share_is_not_taken_for_random(report):
    blocks = report(made_up(), made_up(seed=11), made_up(seed=12, weights="v")).blocks
    assert sorted(block.lines[0].seeds for block in blocks if block.kind == "scores") == [[10, 11], [12]]


def test_extensions_of_two_methods_share_a_table_and_paths_stay_distinct(report):
    elsewhere = made_up(dataset=r"C:\other\pics", backbone="/runs/first")
    runs = made_up(extends="a"), made_up("lump", extends="b"), replace(elsewhere, backbone=made_up().backbone)
    both, other = (block for block in report(*runs).blocks if block.kind == "scores")
    assert list(means(both))[:2] == ["finetune", "lump"]
    assert both.title.startswith("pics #1 by domain after earlier tasks, ")
    assert other.title.startswith("pics #2 by domain, simclr, pretrained net.py:make from first, ")


@pytest.mark.parametrize("changes", [{"scenario": "data"}, {"extends": "a"}, {"backbone": "{code}:make"}])
def test_such_runs_get_no_quote_and_judge_no_claim_and_their_code_is_never_run(changes, report, tmp_path):
    (code := tmp_path / "net.py").write_text("raise SystemExit")
    changes = {key: value.format(code=code) for key, value in changes.items()}
    configs = [configure(method, "laptop", {}).model_copy(update=changes) for method in ("finetune", "c2asr")]
    whole = report(*(replace(made_up(pretrained=False), config=config) for config in configs))
    assert not any(line.quoted for block in whole.blocks for line in block.lines)
    assert set(claims.judge(tmp_path).verdicts()) == {"no records"}


def test_figures_name_the_tasks_and_leave_out_what_has_no_score():
    result, odd = made_up(), ODD.replace("$", r"\$")
    figures = plots.accuracy_maps([result]), plots.task_curves([result]), plots.curves(result, {"": {"ssl": "ssl"}})
    for figure in figures:
        figure.draw_without_rendering()
    cells, (first, third), (history,) = figures[0].axes[0], figures[1].axes, figures[2].axes
    for axis in (cells, third, history.child_axes[0]):
        assert texts(axis.get_xticklabels()) == [odd, "june", "july"]
    assert sorted(texts(cells.texts)) == ["60.0", "80.0", "85.0", "90.0", "–", "–"]
    assert (first.get_title(), third.get_title()) == (odd, "july")
    assert [line.get_ydata()[0] for line in third.lines if line.get_label() == "pretrained encoder"] == [74]
    assert "undefined" in plots.comparison([made_up(own=FEWER)]).axes[2].texts[0].get_text()
    with pytest.raises(KitError, match="scored different tasks"):
        summary_table([result, made_up(own=FEWER)])


@pytest.mark.parametrize("plot", [plots.accuracy_maps, plots.task_curves, plots.comparison])
def test_a_figure_says_when_there_is_nothing_to_draw(plot):
    for runs, message in (([made_up(own=UNLABELLED)], "no labels"), ([], "no runs")):
        with pytest.raises(KitError, match=message):
            plot(runs)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A factory, and the tasks a, b and c, of which a has no labels."""
    for number in range(6):
        write_grey(tmp_path / "pics" / "a" / f"{number}.png", 200 + number)
    for first, task in ((0, "b"), (50, "c")):
        write_classes(tmp_path / "pics" / task, {"cat": 5, "dog": 5}, first)
    (tmp_path / "net.py").write_text(FACTORY)
    monkeypatch.chdir(tmp_path)
    return SMALL | {"dataset": "pics", "backbone": "net.py:make"}


def test_curves_and_evaluation_pass_over_a_task_without_labels(here, capsys):
    cl.run("finetune", "adapt", out="run", tensorboard=True, progress=False, **here)
    tags = {tag for tag in EventAccumulator("run/tensorboard").Reload().Tags()["tensors"] if "task" in tag}
    assert tags == {"proxy/task_1", "accuracy/task_2", "accuracy/task_3"}

    for first, task in ((0, "x"), (50, "y"), (100, "z")):
        write_classes(Path("other") / task, {"cat": 5, "dog": 5}, first)
    for dataset, expected in (("pics", [2, 16, 4]), ("other", [2, 24, 6]), ("pics/b", [2, 8, 2])):
        assert cli.main(["evaluate", "run", "--dataset", dataset, "--no-probe"]) == 0
        protocol = json.loads(Path(capsys.readouterr().out.split()[-1]).read_text(encoding="utf-8"))["protocol"]
        assert [protocol[key] for key in ("classes", "train_images", "test_images")] == expected
        assert protocol["mean"] == [0.485, 0.456, 0.406]
    assert cli.main(["evaluate", "run", "--dataset", "pics/a"]) == 2
    assert "too few labels" in capsys.readouterr().err


def test_tuning_needs_labels_and_reuses_no_run_of_an_edited_factory(here):
    search, lines = {"out": Path("out"), "grid": {"lr": [0.001]}, "seeds": [0]}, []
    with pytest.raises(KitError, match="no task has labels"):
        tune("finetune", "adapt", here | {"task_order": "a"}, **search)
    assert not Path("out").exists()
    (result,) = tune("finetune", "adapt", here, say=lines.append, **search).results
    assert lines[0].endswith(f"pretrained encoder {result.baselines['pretrained']:.1f}")
    Path("net.py").write_text(FACTORY.replace("ReLU", "Tanh"))
    with pytest.raises(KitError, match="another backbone"):
        tune("finetune", "adapt", here, **search)


def sweep_of(grid, **fixed):
    Path("sweeps").mkdir(exist_ok=True)
    settings = SMALL | {"method": "finetune", "dataset": "../pics"} | fixed
    Path("sweeps/s.yaml").write_text(json.dumps({"preset": "adapt", "grid": grid, "set": settings}))
    return expand(read_sweep("sweeps/s.yaml"))


def test_a_sweeps_backbones_are_found_from_its_file_and_checked_against_finished_runs(here, tmp_path):
    cl.run("finetune", "adapt", out="first", progress=False, **here)
    torch.save(timm.create_model("test_resnet").state_dict(), "w.pth")
    grids = [
        {"backbone": ["../net.py:make", "../first"]},
        {"backbone": "timm:test_resnet", "backbone_weights": "../w.pth"},
    ]
    runs = sweep_of(grids, task_order=["c", "a"])
    assert [run.config.backbone for run in runs[:2]] == [f"{tmp_path / 'net.py'}:make", str(tmp_path / "first")]
    assert type(runs[1].config.backbone) is str  # and so holds no network

    def do():
        return jobs.do_missing(jobs.find_jobs(runs, Path("out")), Path("out"), None, print)

    assert [job.result.task_names for job in do()] == [["c", "a"]] * 3
    assert [job.state for job in do()] == ["finished"] * 3
    torch.save(timm.create_model("test_resnet").state_dict(), "w.pth")
    with pytest.raises(KitError, match="weights of timm:test_resnet have changed"):
        do()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"backbone": ["../net.py:make", "../offline.py:make"]}, "no network"),
        ({"backbone": "../net.py:make", "freeze_through": ["null", "9"]}, "not a layer"),
        ({"backbone": "../net.py:make", "objective": ["simclr", "supervised"]}, "needs a label"),
        ({"backbone": "pics"}, "there is none at"),
        ({"task_order": ["b", "c"]}, "two ways"),
    ],
)
def test_a_sweep_that_cannot_finish_starts_no_worker(grid, message, here):
    Path("offline.py").write_text("def make():\n    raise OSError('no network')")
    with pytest.raises(KitError, match=message):
        jobs.do_missing(jobs.find_jobs(sweep_of(grid), Path("out")), Path("out"), None, print, hand_over=pytest.fail)


def test_a_table_at_adapt_is_planned_or_names_the_row_that_cannot_run():
    assert {run.config.pretrained for run in plan_table("c2asr-4", "adapt")} == {True}
    with pytest.raises(KitError, match="c2asr-1 has a row for pnn"):
        plan_table("c2asr-1", "adapt")
