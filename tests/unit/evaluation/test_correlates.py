"""What stability is measured against, and how a run records it."""

import pytest
import torch
from helpers import TINY

import c2asr_lib as cl
from c2asr_lib.evaluation.correlates import contrast, plain_border, stability_correlations


def test_contrast_sees_the_whole_image_and_the_border_only_its_frame():
    grey = torch.zeros(2, 1, 4, 4)
    grey[0, 0, 1, 1] = grey[1, 0, 0, 0] = 12  # one value v among n zeros has the deviation v / √n
    assert contrast(grey).tolist() == pytest.approx([3, 3])
    assert plain_border(grey).tolist() == pytest.approx([0, -(12**0.5)])


def test_rho_is_taken_within_each_class_and_left_out_where_undefined():
    images = torch.zeros(6, 1, 4, 4, dtype=torch.uint8)
    images[:, 0, 1, 1] = torch.tensor([10, 20, 30, 110, 120, 130])
    # The ranks agree in class 0. In class 1 two swap, so ρ = 1 − 6·2 / (3·8) = ½. Pooled, ρ would be negative.
    scores, data = torch.tensor([0.7, 0.8, 0.9, 0.1, 0.3, 0.2]), cl.Batch(images, torch.tensor([0, 0, 0, 1, 1, 1]))
    assert stability_correlations(scores, torch.ones(6, 2), data) == {"rho_contrast": pytest.approx(0.75)}


def test_a_run_stores_them_for_each_task_but_not_for_random_scores(tmp_path):
    small = TINY | {"stop_after": 2, "stability_views": 2, "progress": False}
    cl.run("c2asr", out=tmp_path, **small)
    stored = cl.Result.load(tmp_path).diagnostics
    assert [entry["stage"] for entry in stored] == [0, 1]
    assert all(-1 <= entry["rho_centrality"] <= 1 for entry in stored)
    assert cl.run("c2asr", stability_selection=False, **small).diagnostics == []


def test_a_diagnostic_that_is_not_a_number_does_not_cost_the_result(tmp_path):
    class Probing(cl.Learner):
        def diagnose(self, data):
            return {"images": torch.tensor(len(data)), "broken": float("nan")}

    cl.run(Probing, out=tmp_path, progress=False, stop_after=1, **TINY)
    assert cl.Result.load(tmp_path).diagnostics == [{"stage": 0, "images": 20}]
