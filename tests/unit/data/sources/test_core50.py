import pickle
import shutil

import numpy as np
import pytest
from layouts import identify, write_core50

from c2asr_lib import Batch, KitError
from c2asr_lib.data import DATASETS
from c2asr_lib.data.on_disk import ImagesOnDisk

DATASET = DATASETS["core50"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("C2ASR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def clips(objects, recordings):
    return [(number, recording) for recording in recordings for number in range(1, objects + 1)]


def test_a_task_is_one_category():
    assert (len(DATASET.class_names), DATASET.tasks, DATASET.validation.tasks) == (50, 10, 3)
    assert DATASET.class_names[4:6] == ("plug adapter 5", "mobile phone 1")
    assert DATASET.validation.class_names[-1] == "scissors 5"


@pytest.mark.parametrize(("layout", "size"), [("folders", 32), ("bin", 128), ("npz", 8), ("compressed", 8)])
def test_every_layout_gives_the_same_two_streams(tmp_path, cache, monkeypatch, layout, size):
    write_core50(tmp_path / "CORe50", layout=layout, size=size)
    train, test, notes = DATASET.read(tmp_path)
    assert identify(train) == clips(50, [1, 2, 4, 5, 6, 8, 9, 11])
    assert identify(test) == clips(50, [3, 7, 10])
    assert train.labels.tolist() + test.labels.tolist() == [*range(50)] * 11
    assert train.image_shape == (3, size, size)
    assert "400 training and 150 test" in notes[0]
    assert notes[1:] == (() if size == 128 else (f"The images are {size} pixels wide, not the benchmark's 128.",))
    assert cache.exists() == (layout in ("folders", "compressed"))  # the others are mapped where they lie

    tuning = DATASET.validation.read(tmp_path)
    assert identify(tuning.train) == clips(15, [1, 2, 4, 5, 6, 8, 9])
    assert identify(tuning.test) == clips(15, [11])
    assert tuning.test.labels.tolist() == [*range(15)]

    monkeypatch.delattr(ImagesOnDisk, "read")
    assert len(Batch.cat([train, test[:5]])) == 405


def test_dualnets_lists_decide_the_split(tmp_path):
    root = write_core50(tmp_path, 2, layout="npz", size=8, lists=True)
    train, test, _ = DATASET.read(root)
    assert (len(train), len(test), identify(test).count((43, 3))) == (800, 299, 1)
    (root / "core50_te.csv").write_text("/data/s3/o1/C_03_01_000.png,1\n")
    with pytest.raises(KitError, match=r"core50_te\.csv.*all 50 objects"):
        DATASET.read(root)


@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("bin", "core50_imgs.bin"),
        ("npz", "core50_imgs.npz"),
        ("npz", "paths.pkl"),
        ("npz", "core50_tr.csv"),
        ("folders", "core50_32x32/s2/o7/C_02_07_000.png"),
    ],
)
def test_a_cut_off_file_is_named(tmp_path, layout, name):
    path = write_core50(tmp_path, layout=layout, size=128 if layout == "bin" else 8, lists=True) / name
    for keep in (path.stat().st_size // 2 - 5, 0):
        path.write_bytes(path.read_bytes()[:keep])
        with pytest.raises(KitError, match=f"{path.name} is cut off"):
            DATASET.read(tmp_path)


def test_damage_inside_a_compressed_array_is_found(tmp_path, cache):
    path = write_core50(tmp_path, layout="compressed", size=8) / "core50_imgs.npz"
    content = bytearray(path.read_bytes())
    content[-400] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(KitError, match="npz is cut off or damaged"):
        DATASET.read(tmp_path)
    assert not list(cache.rglob("*.rgb"))


@pytest.mark.parametrize("arrays", [{"y": np.zeros(1)}, {"x": np.zeros((549, 8, 8, 3), np.uint8)}, {"x": np.zeros(1)}])
def test_an_array_must_match_its_paths(tmp_path, arrays):
    np.savez(write_core50(tmp_path, layout="npz", size=8) / "core50_imgs.npz", **arrays)
    with pytest.raises(KitError, match=r"core50_imgs\.npz"):
        DATASET.read(tmp_path)


@pytest.mark.parametrize("content", [None, {}, ["frame.png"], ["s1/o1/C_01_01_000.png"], [print]])
def test_the_paths_must_be_plain_and_whole(tmp_path, content):
    path = write_core50(tmp_path, layout="npz", size=8) / "paths.pkl"
    path.unlink() if content is None else path.write_bytes(pickle.dumps(content))
    with pytest.raises(KitError, match=r"paths\.pkl"):
        DATASET.read(tmp_path)


def test_a_half_unpacked_tree_is_an_error(tmp_path):
    tree = write_core50(tmp_path, size=8) / "core50_32x32"
    shutil.rmtree(tree / "s9")
    with pytest.raises(KitError, match=r"s9.o1 is missing"):
        DATASET.read(tree)


@pytest.mark.parametrize("folder", [None, ".", "typo"])
def test_a_wrong_folder_shows_the_layouts(tmp_path, folder):
    with pytest.raises(KitError, match=r"(?s)--data-dir.*core50_imgs\.npz.*core50_128x128/s1/o1"):
        DATASET.read(folder and tmp_path / folder)
