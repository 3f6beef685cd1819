"""Each attribute in the API reference's "parts of a run" exists, and takes the arguments shown."""

import re
from pathlib import Path

import pytest
import torch
from release.pins import TINY_RUN, tiny_run

from c2asr_lib import teach

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
SECTION = PAGE.split("## The parts of a run")[1].split("\n## ")[0]
RUNS = {
    "": ("finetune", {}),
    "simsiam": ("finetune", {"objective": "simsiam"}),
    "c2asr": ("c2asr", {}),
    "dualnet": ("dualnet", {}),
}


def documented(under):
    rows = [row.strip("| ").split(" | ") for row in SECTION.splitlines() if row.startswith("| `")]
    cells = [row[-2] for row in rows if row[:-2] == ([f"`{under}`"] if under else [])]
    return [expression for cell in cells for expression in re.findall(r"`([^`]+)`", cell)]


@pytest.mark.parametrize("under", RUNS)
def test_the_documented_attributes_work(under):
    method, changes = RUNS[under]
    result = tiny_run(method, None, stop_after=1, **changes)
    stream = teach.Lesson("test", preset="lesson", seed=0, device=None, out_dir=None, overrides=TINY_RUN).stream()
    learner, batch = result.learner, stream.stages[0]
    views = learner.objective.augment(batch.images)
    z = torch.rand(3, 2, TINY_RUN["projector_dim"])
    names = {"result": result, "stream": stream, "learner": learner, "objective": learner.objective}
    names |= {"batch": batch, "images": batch.images, "z1": z, "z2": z}

    assert documented(under)
    for expression in documented(under):
        given = (views, views) if ".encode(" in expression else views
        assert eval(expression, names | {"views": given}) is not None, expression


def test_no_attribute_that_the_release_showed_has_left_the_list():
    names = {name for under in RUNS for expression in documented(under) for name in re.findall(r"\.(\w+)", expression)}
    released = "learner encoder config settings spec class_names device optimizers objective augment plain normalise"
    released += " encode backbone dim predictor memory discriminator all_pairs embed stability scores slow_learning"
    assert names >= {*released.split(), "project", "modulation"}
