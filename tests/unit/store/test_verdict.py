"""Runs without labels, and what a run says about its gain."""

import json

import pytest
from weeks import QUICK, write_factory, write_week

import c2asr_lib as cl
from c2asr_lib.cli import main
from c2asr_lib.store.verdict import task_table, verdict


def result_with(last_row, start, pretrained=True, **others):
    def mean(scores):
        return cl.metrics.accuracy([scores])

    name = "pretrained" if pretrained else "random_encoder"
    return cl.Result(
        config=cl.Config(pretrained=pretrained),
        accuracy_matrix=[last_row],
        baselines={name: mean(start), "pixels": None},
        task_baselines={name: start},
        task_names=["day", "night"],
        **dict.fromkeys(("all_class_accuracy", "all_class_baselines", "knn_k_used", "updates", "history")),
        **{"train_seconds": 0, "environment": {}} | others,
    )


@pytest.mark.parametrize(
    ("last_row", "said"),
    [
        ([80, 70], "Adapting beat the pretrained encoder by 5.0 points: 75.0 against 70.0."),
        ([78, 70], "Adapting beat the pretrained encoder by 4.0 points: 74.0 against 70.0. It is worse on 'day'."),
        ([80, 61], "Adapting beat the pretrained encoder by 0.5 points: 70.5 against 70.0. So small a gain may be"),
        ([70, 70], "Adapting did not beat the pretrained encoder: 70.0 against 70.0."),
        ([60, 70], "Adapting did not beat the pretrained encoder: 65.0 against 70.0."),
    ],
)
def test_the_verdict_compares_with_the_starting_encoder(last_row, said):
    assert verdict(result_with(last_row, [80, 60])).startswith(said)


def test_a_run_from_random_weights_needs_no_verdict():
    assert verdict(result_with([10, 10], [80, 60], pretrained=False)) is None


def test_a_task_without_labels_shows_its_proxy_and_has_no_part_in_the_gain():
    result = result_with([84, None], [80, None], proxy_matrix=[[None, 55]], proxy_baseline=[None, 40])
    assert verdict(result).endswith("by 4.0 points: 84.0 against 80.0. The gain on 'night' is unknown.")
    assert [line.split() for line in task_table(result).splitlines()[1:]] == [
        ["kNN", "80.0", "84.0", "+4.0", "day"],
        ["proxy", "40.0", "55.0", "+15.0", "night"],
    ]


@pytest.mark.parametrize("method", ["c2asr", "multitask"])
def test_a_run_with_no_labels_at_all_trains_saves_and_says_that_its_gain_is_unknown(method, tmp_path, capsys, caplog):
    for week in ("week1", "week2"):
        dataset = write_week(tmp_path / "images" / week, classes=[""], count=8)
    settings = QUICK | {"backbone": write_factory(tmp_path)}
    flags = [f"--set={key}={value}" for key, value in settings.items() if key != "progress"]
    command = ["run", "--method", method, "--preset", "adapt", "--dataset", str(dataset), *flags]
    assert main([*command, "--out", str(tmp_path / "run")]) == 0

    assert "the gain is unknown" in capsys.readouterr().out
    stored = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))
    assert {stored[key] for key in ("accuracy", "forgetting", "fm", "learning_accuracy", "all_class_accuracy")} == {
        None
    }
    assert stored["baselines"] == {"pretrained": None, "pixels": None}
    assert all(0 <= proxy <= 100 for proxy in (*stored["proxy_matrix"][-1], *stored["proxy_baseline"]))
    assert sum(stored["updates"]) == 2 * 16 // 4  # no image is held out
    assert cl.load_encoder(tmp_path / "run").dim == 8

    caplog.clear()
    cl.run(method, "adapt", dataset=dataset, **settings)
    assert "the gain is unknown" in caplog.text


def test_the_proxy_meets_the_same_views_each_time(tmp_path):
    dataset = write_week(tmp_path / "images" / "week1", classes=[""], count=40)
    settings = QUICK | {"backbone": write_factory(tmp_path), "lr": 1e-30, "jitter_strength": 0, "crop_min_area": 1}
    result = cl.run("finetune", "adapt", dataset=dataset, **settings)
    assert result.proxy_matrix == [result.proxy_baseline]
    assert 100 / 40 < result.proxy_baseline[0] < 100


def test_the_supervised_objective_refuses_unlabelled_images(tmp_path):
    dataset = write_week(tmp_path / "images" / "week1", classes=["cat", "dog", ""])
    with pytest.raises(cl.KitError, match="needs a label for every training image, and task 1"):
        cl.run("finetune", dataset=dataset, objective="supervised", **QUICK)
