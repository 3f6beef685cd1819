"""Input past a limit is refused by name, and no data file runs code."""

import gzip
import pickle
import struct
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


WRITERS = {
    "svhn": layouts.write_svhn,
    "mnist": lambda root: layouts.write_mnist(root, suffix=".gz"),
    "cifar100": lambda root: layouts.write_cifar100(root, 1),
    "core50": lambda root: layouts.write_core50(root, layout="compressed", size=8),
}


@pytest.mark.parametrize("name", ["svhn", "mnist", "core50"])
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path)
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(KitError, match=r"unpacks to .* past the limit of 1 kB for an archive"):
        DATASETS[name].read(tmp_path)


@pytest.mark.parametrize("name", ["svhn", "mnist", "cifar100"])
def test_a_file_past_the_free_memory_is_refused(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path)
    monkeypatch.setattr(limits, "free_memory", lambda: 1000)
    with pytest.raises(KitError, match="past the limit of the free memory, 1 kB"):
        DATASETS[name].read(tmp_path)


def test_a_header_that_announces_terabytes_is_refused_unread(tmp_path):
    layouts.write_mnist(tmp_path, suffix=".gz")
    next(tmp_path.rglob("train-images*")).write_bytes(gzip.compress(struct.pack(">4I", 2051, 2**31, 28, 28)))
    with pytest.raises(KitError, match=r"1,683.6 GB, which is past the limit of 32 GB"):
        DATASETS["mnist"].read(tmp_path)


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
    assert f"| {limits.in_units(limits.MAX_ARCHIVE_BYTES)} |" in page
