"""Input past a limit is refused by name, and no data file runs code."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import layouts
import numpy as np
import psutil
import pytest

from c2asr_lib import KitError
from c2asr_lib.data import DATASETS
from c2asr_lib.data.sources.pickles import read_plain_list, read_plain_pickle
from c2asr_lib.support import limits

ROOT = Path(__file__).parents[3]
V2 = {"memory.max": "5000", "memory.current": "3000", "memory.stat": "anon 9\nactive_file 100\ninactive_file 20"}
V1 = {
    "memory.limit_in_bytes": "5000",
    "memory.usage_in_bytes": "3000",
    "memory.stat": "inactive_file 1\ntotal_active_file 100\ntotal_inactive_file 20",
}


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        (None, {}, 9000),
        ("0::/job/step", {"job/step": V2 | {"memory.max": "max"}}, 9000),
        ("0::/job/step", {"job/step": V2 | {"memory.max": "max"}, "job": V2}, 2120),
        ("0::/job", {"job": V2 | {"memory.max": "50000"}}, 9000),
        ("5:cpu:/other\n4:memory:/slurm/job\n0::/", {"memory/slurm/job": V1}, 2120),
        ("4:memory:/as/the/host/sees/it", {"memory": V1}, 2120),
    ],
)
def test_free_memory_is_the_least_that_any_limit_leaves(tmp_path, monkeypatch, membership, groups, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=9000))
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(content + "\n")
    assert limits.free_memory() == free


def test_a_pickle_past_the_free_memory_is_refused(tmp_path, monkeypatch):
    layouts.write_cifar100(tmp_path, 1, layout="python")
    monkeypatch.setattr(limits, "free_memory", lambda: 1000)
    with pytest.raises(KitError, match="past the limit of the free memory, 1 kB"):
        DATASETS["cifar100"].read(tmp_path)


class Calls:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize("read", [read_plain_pickle, read_plain_list])
def test_a_pickle_calls_nothing_even_from_numpy(tmp_path, read):
    path, marker = tmp_path / "data.pkl", tmp_path / "made.npy"
    for recipe in [(open, (str(marker), "w")), (np.save, (str(marker), [1])), (np.ndarray, ((1,), "u1"))]:
        path.write_bytes(pickle.dumps({"data": Calls(*recipe)}))
        with pytest.raises(ValueError, match=r"only plain data|not callable"):
            read(path)
    assert not marker.exists()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickle_still_gives_its_arrays(tmp_path, protocol):
    (tmp_path / "data.pkl").write_bytes(pickle.dumps({"data": np.eye(2, dtype=np.uint8)}, protocol))
    array = read_plain_pickle(tmp_path / "data.pkl")["data"]
    assert (array.tolist(), array.dtype) == ([[1, 0], [0, 1]], np.uint8)


def test_the_docs_state_the_limits():
    page = (ROOT / "docs" / "datasets.md").read_text(encoding="utf-8")
    assert f"| {limits.MAX_PIXELS:,} |" in page
