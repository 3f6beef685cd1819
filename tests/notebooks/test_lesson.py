"""What `teach.Lesson` adds to the library: a student's functions in training, and sliders."""

import nbformat
import pytest
from helpers import TINY
from IPython import display

from c2asr_lib import KitError, losses, plots, stability, teach
from c2asr_lib.evaluation.intervals import paired_interval
from c2asr_lib.teach.outputs import WIDGET_VIEW, keep_stills


@pytest.fixture
def lesson(tmp_path):
    overrides = TINY | {"stop_after": 2, "stability_views": 1}
    return teach.Lesson("02_discriminator", preset="lesson", seed=0, device=None, out_dir=tmp_path, overrides=overrides)


def test_a_run_trains_with_the_students_function_and_the_next_does_not(lesson, capsys):
    def discriminator_loss(same, different):
        return 0 * losses.discriminator_loss(same, different) + 7

    changed, usual = lesson.run("c2asr", using=[discriminator_loss]), lesson.run("c2asr")
    assert {epoch["discriminator_loss"] for epoch in changed.history} == {7}
    assert all(epoch["discriminator_loss"] < 3 for epoch in usual.history)
    # Two tasks of two epochs, each of 20 images in batches of 8.
    assert capsys.readouterr().out == "In this run, your discriminator_loss was called 12 times.\n"


def test_a_failing_function_leaves_the_library_as_it_was(lesson):
    original = stability.mismatch

    def mismatch(z):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        lesson.run("c2asr", using=[mismatch])
    assert stability.mismatch is original


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"using": stability.mismatch}, "takes a list"),
        ({"using": ["mismatch"]}, "takes a list"),
        ({"using": [losses.byol_loss]}, "Unknown exercise 'byol_loss'"),
        ({"using": [stability.mismatch], "out": "somewhere"}, "Leave out `out`"),
    ],
)
def test_bad_uses_are_refused(lesson, arguments, message):
    with pytest.raises(KitError, match=message):
        lesson.run("c2asr", **arguments)


def test_a_slider_carries_its_still_picture_which_alone_is_stored(lesson, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(display, "display", lambda data, **_: shown.append(data))
    figures = {slope: plots.lines([0, 1], "x", {"y": {"line": [0, slope]}}) for slope in (1, 2)}
    lesson.slider("slope", figures, "slider", "A line", still=2)
    for slope, figure in figures.items():
        lesson.show(figure, str(slope), "A line")
    saved = {path.stem.split("-")[1]: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert saved["slider"] == saved["2"] != saved["1"]

    assert set(shown[0]) == {"image/png", "text/plain", WIDGET_VIEW}
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", shown[0])])
    notebook = nbformat.v4.new_notebook(cells=[cell], metadata={"widgets": {}})
    keep_stills(notebook)
    assert set(notebook.cells[0].outputs[0].data) == {"image/png", "text/plain"}
    assert "widgets" not in notebook.metadata


def test_the_paired_interval_agrees_with_scipys_test():
    from scipy.stats import ttest_rel

    first, second = [70.1, 75.3, 79.0, 66.2], [70.9, 73.0, 76.4, 61.0]
    assert paired_interval(first, second) == pytest.approx(tuple(ttest_rel(first, second).confidence_interval(0.95)))
