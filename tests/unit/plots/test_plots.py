import io
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import TINY
from matplotlib.figure import Figure

import c2asr_lib as cl
from c2asr_lib import plots
from c2asr_lib.training.resolve import configure


@pytest.fixture(scope="module")
def result():
    matrix = [[80, None, None, None], [70, 90, None, None], [60, 80, 90, None], [50, 70, 80, 100]]
    return replace(cl.run("finetune", **TINY), accuracy_matrix=matrix)


def drawn(figure):
    figure.savefig(io.BytesIO())
    return figure.axes


def test_tsne_keeps_clusters_apart_and_colours_by_rank():
    features = torch.eye(8)[torch.arange(40) // 20] + 0.01 * torch.randn(40, 8)
    figure = plots.stability_tsne(features.requires_grad_(), torch.linspace(0.9, 1, 40) ** 4)
    assert isinstance(figure, Figure)
    (dots,) = drawn(figure)[0].collections
    np.testing.assert_allclose(dots.get_array(), np.linspace(0, 100, 40))
    points = torch.tensor(dots.get_offsets().data)
    assert torch.equal(torch.cdist(points, points).topk(2, largest=False).indices[:, 1] // 20, torch.arange(40) // 20)


def test_tsne_draws_a_panel_per_group_and_says_when_it_shrinks_the_perplexity(caplog):
    scores = np.linspace(0, 1, 14)
    axes = drawn(plots.stability_tsne(torch.randn(14, 3).tolist(), scores, groups=["a", r"$\b$"] * 7, colour="score"))
    np.testing.assert_allclose(axes[1].collections[0].get_array(), scores[::2])
    assert "perplexity is 2" in caplog.text


@pytest.mark.parametrize(
    ("features", "scores", "message"),
    [
        (np.ones((9, 3)), np.ones(9), "collapse"),
        (np.full((9, 3), np.nan), np.ones(9), "NaN"),
        (np.eye(9), np.full(9, np.inf), "scores hold"),
        (np.eye(3), np.ones(3), "at least 5"),
        (np.eye(9), np.ones(8), "Expected features"),
    ],
)
def test_input_that_cannot_be_embedded_is_explained(features, scores, message):
    with pytest.raises(cl.KitError, match=message):
        plots.stability_tsne(features, scores)


def test_only_umap_plots_need_umap(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)
    assert plots.stability_tsne(np.eye(9), np.arange(9)).axes
    with pytest.raises(cl.KitError, match="Reinstall umap-learn"):
        plots.stability_tsne(np.eye(9), np.arange(9), method="umap")


def umap_that(embed, monkeypatch):
    """A stand-in, because the real one takes long to load. Lesson 03 runs the real one."""

    def build(n_neighbors, **options):
        return SimpleNamespace(fit_transform=lambda points: embed(points, n_neighbors))

    monkeypatch.setitem(sys.modules, "umap", SimpleNamespace(UMAP=build))


@pytest.mark.parametrize(("count", "neighbours"), [(5, 4), (15, 14), (16, 15)])
def test_umap_gets_fewer_neighbours_than_points_and_says_so(count, neighbours, monkeypatch, caplog):
    umap_that(lambda points, used: np.full((len(points), 2), used), monkeypatch)
    (dots,) = plots.stability_tsne(np.eye(count), np.arange(count), method="umap").axes[0].collections
    assert dots.get_offsets().tolist() == [[neighbours] * 2] * count
    assert (f"uses {neighbours} neighbours" in caplog.text) == (neighbours < 15)


def test_a_umap_that_loads_and_then_fails_is_explained(monkeypatch):
    def outdated(points, neighbours):
        raise TypeError("check_array() got an unexpected keyword argument 'force_all_finite'")

    umap_that(outdated, monkeypatch)
    with pytest.raises(cl.KitError, match=r"force_all_finite.*Upgrade umap-learn, or use t-SNE"):
        plots.stability_tsne(np.eye(9), np.arange(9), method="umap")


def test_tsne_is_given_only_arguments_that_old_and_new_scikit_learn_share(monkeypatch):
    def shared(n_components=2, *, perplexity=30, learning_rate="auto", metric="", init="", random_state=None):
        return SimpleNamespace(fit_transform=lambda points: points[:, :2])

    monkeypatch.setattr("sklearn.manifold.TSNE", shared)
    (dots,) = plots.stability_tsne(np.eye(9), np.arange(9)).axes[0].collections
    assert dots.get_offsets().tolist() == np.eye(9)[:, :2].tolist()


@pytest.mark.parametrize("features", [np.eye(2).repeat(20, axis=0), np.eye(40)[:, :3]], ids=["copies", "zero rows"])
def test_tsne_places_features_that_are_nearly_degenerate(features):
    (dots,) = plots.stability_tsne(features, np.ones(40)).axes[0].collections
    assert np.isfinite(dots.get_offsets().data).sum() == 80


def test_a_tsne_plot_needs_no_display_and_loads_no_umap(tmp_path):
    code = (
        "import sys, numpy as np, c2asr_lib as cl\n"
        "cl.plots.stability_tsne(np.eye(9), np.arange(9)).savefig('map.png')\n"
        "print(sorted({'umap', 'numba'} & sys.modules.keys()))"
    )
    environment = {key: value for key, value in os.environ.items() if "DISPLAY" not in key} | {"MPLBACKEND": "TkAgg"}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_accuracy_maps_put_stages_in_rows(result):
    axis = drawn(plots.accuracy_maps([result]))[0]
    assert {text.get_position(): text.get_text() for text in axis.texts}[0.5, 3.5] == "50.0"
    assert len(axis.texts) == 10
    assert "accuracy 75.0, forgetting 20.0" in axis.get_title()


def test_task_curves_follow_columns(result):
    axis = drawn(plots.task_curves([result]))[0]
    assert axis.lines[0].get_ydata().tolist() == [80, 70, 60, 50]


def test_comparison_averages_seeds_but_never_unlike_settings(result):
    def variant(**changes):
        return replace(result, config=result.config.model_copy(update=changes), accuracy_matrix=[[85.0]])

    assert drawn(plots.comparison([result, variant(seed=1)]))[0].texts[0].get_text() == "80.0"
    with pytest.raises(cl.KitError, match="more than the seed"):
        plots.comparison([result, variant(epochs=9)])
    with pytest.raises(cl.KitError, match="differ in dataset"):
        plots.comparison([result, variant(method="c2asr", dataset="cifar10")])


def test_a_figure_of_several_seeds_shows_their_deviation_and_number_and_counts_each_once(result):
    def trial(seed, score):
        config = result.config.model_copy(update={"seed": seed})
        return replace(result, config=config, accuracy_matrix=[[score]])

    runs = [trial(0, 70), trial(1, 80), trial(2, 90)]
    axis = plots.comparison(runs).axes[0]
    assert axis.get_yticklabels()[0].get_text() == "finetune (n=3)"
    assert axis.collections[0].get_segments()[0][:, 0].tolist() == [70, 90]  # 80 ± 10
    assert plots.task_curves(runs).legends[0].texts[0].get_text() == "finetune (n=3)"
    with pytest.raises(cl.KitError, match="seed 1 twice"):
        plots.comparison([*runs, runs[1]])


def test_undefined_forgetting_is_never_drawn_as_zero(result):
    pooled = replace(result, accuracy_matrix=[[80, 90, 70, 60]])
    assert not plots.comparison([pooled]).axes[2].lines
    assert plots.accuracy_maps([pooled]).axes[0].get_title().endswith("accuracy 75.0, forgetting –")


def test_curves_plot_the_history_task_by_task(result):
    axis = drawn(plots.curves(result, {"loss": {"ssl": "self-supervised"}}))[0]
    assert [y for line in axis.lines[:4] for y in line.get_ydata()] == [epoch["ssl"] for epoch in result.history]
    with pytest.raises(cl.KitError, match="Did you mean 'ssl'"):
        plots.curves(result, {"loss": {"sl": ""}})


def test_image_rows_take_empty_rows_and_names_that_look_like_formulas():
    rows = {r"$\nope$": torch.full((2, 1, 4, 4), 51, dtype=torch.uint8), "none": torch.empty(0, 1, 4, 4)}
    axes = drawn(plots.image_rows(rows, captions={r"$\nope$": [r"$\a$", 2]}))
    assert axes[0].images[0].get_array().min() == pytest.approx(0.2)
    assert not axes[1].images


def test_named_runs_of_one_method_stay_apart_and_a_classifier_gets_its_papers_metrics(result):
    config = result.config.model_copy(update={"scorer": "classifier"})
    rising = [[50, None, None, None], [50, 50, None, None], [50, 50, 50, None], [56, 56, 56, 56]]
    runs = {"a $b$": replace(result, config=config), "c": replace(result, config=config, accuracy_matrix=rising)}
    acc, fm, la = drawn(plots.comparison(runs))
    assert [label.get_text() for label in acc.get_yticklabels()][:3] == [r"a \$b\$", "c", "kNN, untrained encoder"]
    assert [text.get_text() for text in fm.texts] == ["20.0", "-6.0"]
    assert [text.get_text() for text in la.texts] == ["90.0", "51.5"]
    assert "FM -6.0" in drawn(plots.accuracy_maps(runs))[1].get_title()


def test_figures_of_plain_numbers_show_the_numbers_given():
    (axis,) = drawn(plots.lines([1, 2], "epoch", {"loss": {"a": [3, 4], "b": [5, 6]}}))
    assert [list(line.get_ydata()) for line in axis.lines] == [[3, 4], [5, 6]]
    axis, _ = drawn(plots.correlations({"S": torch.tensor([[1, -0.5], [0, 0.25]])}))
    assert axis.images[0].get_array().tolist() == [[1, 0.5], [0, 0.25]]
    path = torch.tensor([[-2.0, 0], [3, 3]])
    (axis,) = drawn(plots.descent_paths(lambda w: (w - torch.tensor([1, 2])).square().sum(dim=-1), {"SGD": path}))
    line, start, lowest = (line.get_xydata().tolist() for line in axis.lines)
    assert (line, start) == (path.tolist(), [[-2, 0]])
    assert lowest[0] == pytest.approx([1, 2], abs=0.05)


def test_gaps_are_bars_and_their_zero_is_clear_of_the_frame():
    (axis,) = drawn(plots.gaps(["a", "b"], {"task 1": [-14, -3], "task 2": [-12, -4]}, "points", zero="control"))
    assert [bar.get_width() for bar in axis.patches] == [-14, -3, -12, -4]
    assert [bar.get_center()[1] for bar in axis.patches] == pytest.approx([-0.2, 0.8, 0.2, 1.2])
    assert [line.get_label() for line in axis.lines] == ["control"]
    assert axis.get_xlim()[1] > 1


def test_the_leaderboard_ranks_means_over_seeds_against_their_compute(result):
    def runs(method, accuracies, backward, stages=4):
        configs = [configure(method, "lesson", TINY | {"seed": seed}) for seed in range(len(accuracies))]
        return [
            replace(result, config=config, accuracy_matrix=[[accuracy] * 4] * stages, images_backward=backward)
            for config, accuracy in zip(configs, accuracies, strict=True)
        ]

    plain, replaying = runs("finetune", [60, 64], [500] * 4), runs("rehearsal", [70], [500, 1000, 1000, 1000])
    (axis,) = drawn(plots.leaderboard({r"$\b$": plain, "mine": replaying, "all": runs("multitask", [65], [2000], 1)}))
    assert [(line.get_label(), *line.get_xydata()[0]) for line in axis.lines] == [
        ("stores images", 3.5, 70),
        ("trains on all tasks at once", 2, 65),
        ("stores no images", 2, 62),
    ]
    assert [text.get_text().split("   ")[0] for text in axis.texts] == ["70.0", "65.0", "62.0 ± 2.8"]
    with pytest.raises(cl.KitError, match="'rehearsal' has no count"):
        plots.leaderboard(plain + runs("rehearsal", [70], [None, 1, 1, 1]))


def test_a_leaderboards_line_goes_round_another_methods_marker(result):
    """The third of five labels is level with 65, so a straight line to it would cross the fourth marker."""
    points = {"a": (1, 70), "b": (1, 69), "c": (1, 65), "d": (2, 64.99), "e": (1, 60)}
    runs = {
        name: replace(result, accuracy_matrix=[[accuracy] * 4] * 4, images_backward=[250 * thousands] * 4)
        for name, (thousands, accuracy) in points.items()
    }
    (axis,) = drawn(plots.leaderboard(runs))
    ((curve, _),) = list(axis.texts[2].arrow_patch.get_path().iter_bezier())[1:]
    distances = np.linalg.norm(curve(np.linspace(0, 1, 500)) - axis.transData.transform(points["d"]), axis=1)
    assert distances.min() * 72 / axis.figure.dpi > 5  # points, where a marker's side is 7
