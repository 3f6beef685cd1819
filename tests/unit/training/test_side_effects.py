"""Looking at a model changes nothing, and neither does a run that was broken off."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import TINY, learner_at_task, same_state, snapshot
from layouts import write_mnist

import c2asr_lib as cl
from c2asr_lib import losses, plots, teach
from c2asr_lib.store.sidecars import Target
from c2asr_lib.studies import transfer


def random_states():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
    )


@pytest.fixture
def lesson():
    overrides = TINY | {"stop_after": 2, "stability_views": 1}
    return teach.Lesson("05_c2asr", preset="lesson", seed=0, device=None, out_dir=None, overrides=overrides)


def test_features_scores_and_plots_leave_a_training_learner_as_it_was(lesson):
    learner, stream = learner_at_task("c2asr", 1, stability_views=1)
    learner.objective.encoder.projector.eval()  # a mixture, which neither train() nor eval() would put back
    weights, modes = snapshot(learner), [module.training for module in learner.modules()]
    data = stream.stages[1]
    scores = learner.stability(data.images)  # Eq. 3 is defined on random views, so it alone draws

    before = random_states()
    features = lesson.features(learner, data)
    copies = features.clone(), scores.clone()
    for figure in (plots.stability_tsne(features, scores), plots.image_rows({"task 2": data.images})):
        figure.savefig(io.BytesIO())
    assert random_states() == before
    assert same_state(weights, snapshot(learner))
    assert modes == [module.training for module in learner.modules()]
    assert all(map(torch.equal, copies, (features, scores)))


def test_thinning_a_crowded_plot_draws_from_its_own_generator(monkeypatch):
    monkeypatch.setattr("c2asr_lib.plots.stability._MOST_POINTS", 6)
    before = random_states()
    (dots,) = plots.stability_tsne(np.eye(9), np.arange(9)).axes[0].collections
    assert (len(dots.get_offsets()), random_states()) == (6, before)


def test_scoring_on_other_data_leaves_the_random_state_and_the_encoders_file(tmp_path):
    cl.run("finetune", out=tmp_path / "run", progress=False, stop_after=1, **TINY)
    write_mnist(tmp_path)
    before = random_states(), (tmp_path / "run" / "encoder.pt").read_bytes()
    assert transfer.evaluate(tmp_path / "run", Target(dataset="mnist"), tmp_path, device="cpu").linear_probe
    assert (random_states(), (tmp_path / "run" / "encoder.pt").read_bytes()) == before


def test_a_cell_that_trains_gives_the_same_result_again_and_after_an_interrupt(lesson):
    def continuity_loss(*arguments):
        raise KeyboardInterrupt

    original, clean = losses.continuity_loss, lesson.run("c2asr")
    before = random_states()
    with pytest.raises(KeyboardInterrupt):
        lesson.run("c2asr", using=[continuity_loss], precision="bf16")
    assert (random_states(), losses.continuity_loss) == (before, original)
    assert (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")) == (True, False)
    again = lesson.run("c2asr")
    assert replace(again, train_seconds=0) == replace(clean, train_seconds=0)
    assert same_state(snapshot(again.learner), snapshot(clean.learner))
