import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from layouts import save_image
from PIL import Image, ImageFile

from c2asr_lib import KitError
from c2asr_lib.data.sources.cache import Contents, decode_files, decode_once, fingerprint


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Three grey images of unlike shapes, at the levels 0, 10 and 20."""
    monkeypatch.setenv("C2ASR_CACHE_DIR", str(tmp_path / "cache"))
    paths = [tmp_path / "photos" / f"{number}.png" for number in range(3)]
    for number, path in enumerate(paths):
        save_image(np.full((5, 2 + number), 10 * number, np.uint8), path)

    def open_up():
        found.decodings += 1
        return Contents(3, 4, decode_files(paths, 4), {"answer": 42})

    found = SimpleNamespace(paths=paths, decodings=0, cache=tmp_path / "cache" / "decoded")
    found.read = lambda _=None: decode_once("photos", fingerprint(paths), open_up)
    found.kept = lambda: sorted(path.suffix for path in found.cache.iterdir() if path.suffix != ".lock")
    return found


def test_jobs_on_one_empty_cache_decode_once(photos):
    with ThreadPoolExecutor(3) as pool:
        for array, facts in pool.map(photos.read, range(3)):
            assert isinstance(array, np.memmap)
            assert array.tolist() == [[[[level] * 3] * 4] * 4 for level in (0, 10, 20)]
            assert facts == {"answer": 42}
    assert (photos.decodings, photos.kept()) == (1, [".json", ".rgb"])


def test_a_changed_file_is_decoded_again(photos):
    photos.read()
    save_image(np.full((5, 2), 99, np.uint8), photos.paths[0])
    os.utime(photos.paths[0], (0, 0))
    assert photos.read()[0][0, 0, 0, 0] == 99
    assert photos.kept() == [".json", ".json", ".rgb", ".rgb"]  # another copy of the dataset may still use the first


def test_a_moved_dataset_is_not_decoded_again(photos, tmp_path):
    photos.read()
    moved = shutil.copytree(tmp_path / "photos", tmp_path / "elsewhere" / "photos")
    photos.paths[:] = sorted(moved.iterdir())
    assert (photos.read()[0][1, 0, 0, 0], photos.decodings) == (10, 1)


def test_a_cache_without_locks_names_the_setting_that_moves_it(photos, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", no_locks)
    with pytest.raises(KitError, match=r"no locks.*C2ASR_CACHE_DIR"):
        photos.read()


@pytest.mark.parametrize("suffix", ["rgb", "json"])
def test_a_cut_off_cache_heals(photos, suffix):
    photos.read()
    (path,) = photos.cache.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-1])
    path.with_name(f".{path.stem}.rgb.123.part").write_text("what a killed job left")
    assert photos.read()[0][-1, -1, -1, -1] == 20
    assert (photos.decodings, photos.kept()) == (2, [".json", ".rgb"])


def test_a_damaged_image_is_named_and_nothing_is_kept(photos):
    photos.paths[2].write_text("<html>")
    with pytest.raises(KitError, match=r"2\.png is cut off or damaged: it is not an image"):
        photos.read()
    assert photos.kept() == []


def test_a_cut_off_image_is_refused_even_where_a_notebook_allows_it(photos, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.effect_noise((64, 64), 50).save(photos.paths[1], "JPEG")
    photos.paths[1].write_bytes(photos.paths[1].read_bytes()[:-500])
    with pytest.raises(KitError, match=r"1\.png is cut off or damaged: image file is truncated"):
        photos.read()


def test_a_benchmarks_image_is_neither_turned_nor_laid_on_white(tmp_path):
    stored, exif = np.zeros((2, 2, 4), np.uint8), Image.Exif()
    stored[0, 0, :3], exif[0x0112] = 200, 6
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    (image,) = decode_files([tmp_path / "a.png"], 2)
    assert image[:, :, 0].tolist() == [[200, 0], [0, 0]]


def test_too_little_disk_is_found_before_decoding(photos, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3 * 4 * 4 * 3 - 1))
    with pytest.raises(KitError, match=r"MB free.*C2ASR_CACHE_DIR"):
        photos.read()


def test_a_disk_that_fills_up_is_explained(photos, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(KitError, match=r"No space left.*C2ASR_CACHE_DIR"):
        photos.read()
    assert photos.kept() == []
