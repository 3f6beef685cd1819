"""Each lesson on colour images, another objective and very few images. nbval covers the usual settings."""

import contextlib

import nbformat
import pytest
from helpers import TINY, write_cifar

from c2asr_lib import Result
from c2asr_lib.plots import stability
from c2asr_lib.teach.batch_run import find_lessons


@pytest.mark.parametrize("path", find_lessons([]), ids=lambda path: path.stem)
def test_the_lesson_follows_its_parameters(path, tmp_path, small_cifar, monkeypatch):
    write_cifar(tmp_path)
    # Embedding is slow, and nbval runs the real one.
    monkeypatch.setattr(stability, "embed_2d", lambda features, method, seed: features[:, :2])
    namespace = {
        "preset": "laptop",
        "seed": 5,
        "device": "cpu",
        "out_dir": tmp_path,
        "data_dir": tmp_path,
        "overrides": TINY | {"train_per_class": 10, "test_per_class": 2, "objective": "simsiam", "repulsion": False},
    }
    if "dualnet" in path.stem:  # it trains eleven times
        namespace["overrides"] |= {"epochs": 1, "train_per_class": 4}
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"][1:]
    with contextlib.chdir(tmp_path):
        for cell in cells:
            exec(cell.source, namespace)
    configs = [value.config for value in namespace.values() if isinstance(value, Result)]
    assert {(config.dataset, config.seed, config.width) for config in configs} == {("cifar10", 5, 4)}
    assert not any(config.settings.get("repulsion") for config in configs)
    # Lesson 06 needs labels, so it alone ignores the objective.
    assert {config.objective for config in configs} == {"supervised" if "dualnet" in path.stem else "simsiam"}
    assert len(list((tmp_path / "figures").iterdir())) >= sum(cell.source.count("lesson.show(") for cell in cells)
