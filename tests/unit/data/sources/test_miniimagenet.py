import pickle
import shutil

import numpy as np
import pytest
from layouts import identify, write_miniimagenet

from c2asr_lib import KitError
from c2asr_lib.data import DATASETS
from c2asr_lib.data.sources import miniimagenet

DATASET = DATASETS["miniimagenet"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("C2ASR_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Write the dataset, and keep the cache small too."""
    monkeypatch.setattr(miniimagenet, "SIZE", 32)
    return lambda per_class=2, size=32, **options: write_miniimagenet(tmp_path / "a", per_class, size=size, **options)


def test_the_classes_are_in_dualnets_order():
    names, tuning = DATASET.class_names, DATASET.validation.class_names
    assert (len(names), DATASET.tasks, len(tuning), DATASET.validation.tasks) == (85, 17, 15, 3)
    assert (tuning[0], tuning[-1], names[0], names[-1]) == ("n09246464", "n01770081", "n04243546", "n04612504")
    assert len({*names, *tuning}) == 100


@pytest.mark.parametrize("layout", ["flat", "folders", "cache", "category"])
def test_every_layout_gives_the_same_two_streams(small, layout):
    root = small(3, layout=layout)
    for dataset, groups in ((DATASET, range(15, 100)), (DATASET.validation, range(15))):
        train, test, _ = dataset.read(root)
        for split, indices in ((train, (0, 1)), (test, (2,))):
            assert sorted(identify(split)) == [(group, index) for group in groups for index in indices]
            assert [group - groups[0] for group, _ in identify(split)] == split.labels.tolist()


def test_a_class_divides_five_to_one(small):
    train, test, notes = DATASET.read(small(12, layout="cache"))
    assert ({index for _, index in identify(train)}, {index for _, index in identify(test)}) == ({*range(10)}, {10, 11})
    assert "850 training and 170 test images, not the benchmark's 42,500 and 8,500" in notes[-1]


def test_small_images_are_enlarged_with_a_note(tmp_path):
    train, _, notes = DATASET.read(write_miniimagenet(tmp_path / "mini-imagenet", 2).parent)
    assert train.image_shape == (3, 128, 128)
    assert "enlarged from 84 to 128" in notes[0]
    assert not any("/" in note for note in notes)


def test_dualnets_lists_decide_the_split(small):
    root = small(size=48, lists=True)
    (root / "images" / "._n0153282900000000.jpg").write_text("a resource fork")
    for dataset in (DATASET, DATASET.validation):
        train, test, notes = dataset.read(root)
        assert ({index for _, index in identify(train)}, {index for _, index in identify(test)}) == ({1}, {0})
        assert len(notes) == 1  # the count: the images were shrunk, and the split is DualNet's


def test_lists_beside_pickles_are_not_passed_over_in_silence(small):
    assert "cannot apply to pickles" in DATASET.read(small(layout="cache", lists=True)).notes[0]


def test_the_flat_folder_needs_no_tables_and_val_may_be_validation(small, tmp_path):
    root = small()
    for table in root.glob("*.csv"):
        table.unlink()
    other = write_miniimagenet(tmp_path / "b", 2, layout="cache", size=32)
    (other / "mini-imagenet-cache-val.pkl").rename(other / "mini-imagenet-cache-validation.pkl")
    assert len(DATASET.read(root).train) == len(DATASET.read(other).train) == 85


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("flat", ["images/n0153282900000000.jpg", "val.csv", "mini_cl_test.csv"]),
        ("cache", ["mini-imagenet-cache-val.pkl"]),
        ("category", ["miniImageNet_category_split_test.pickle"]),
    ],
)
def test_a_missing_or_cut_off_file_is_named(small, layout, names):
    root = small(layout=layout, lists=True)
    for path in (root / name for name in names):
        whole = path.read_bytes()
        for content in (whole[: len(whole) // 2 - 1], b"", None):
            path.unlink() if content is None else path.write_bytes(content)
            with pytest.raises(KitError, match=path.name):
                DATASET.read(root)
        path.write_bytes(whole)


def test_a_list_cannot_put_an_image_in_both_splits(small):
    root = small(lists=True)
    shutil.copy(root / "mini_cl_train.csv", root / "mini_cl_test.csv")
    with pytest.raises(KitError, match=r"mini_cl_train\.csv has already"):
        DATASET.read(root)


def test_a_missing_part_is_an_error(small):
    root = small(layout="folders")
    shutil.rmtree(root / "processed_images" / "val")
    with pytest.raises(KitError, match="16 of miniImageNet's 100 classes"):
        DATASET.read(root)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_data": np.zeros((40, 3, 8, 8))}, "N×84×84×3"),
        ({"image_data": np.full((40, 8, 8, 3), 0.5)}, "0 to 255"),
        ({"class_dict": None}, "does not give every image a class"),
        ({"class_dict": {"house finch": list(range(40))}}, "'house finch'"),
        ({"class_dict": print}, "only plain data"),
    ],
)
def test_a_malformed_pickle_is_explained(small, change, message):
    path = small(layout="cache") / "mini-imagenet-cache-test.pkl"
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | change))
    with pytest.raises(KitError, match=f"cache-test.*{message}"):
        DATASET.read(path.parent)


@pytest.mark.parametrize("folder", [None, ".", "typo"])
def test_a_wrong_folder_shows_the_layouts(tmp_path, folder):
    with pytest.raises(KitError, match=r"(?s)--data-dir.*processed_images/.*mini-imagenet-cache"):
        DATASET.read(folder and tmp_path / folder)
