import functools
import hashlib
import http.server
import pickle
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers import write_cifar
from layouts import identify, write_cifar100

from c2asr_lib import KitError
from c2asr_lib.data.sources import cifar, download

pytestmark = pytest.mark.usefixtures("small_cifar")


@pytest.mark.parametrize("layout", ["bin", "py"])
@pytest.mark.parametrize("inner", [False, True])
def test_both_layouts_read_from_the_folder_or_its_parent(tmp_path, layout, inner):
    folder, pixels, labels = write_cifar(tmp_path, layout)
    train, test, _ = cifar.read_cifar10(folder if inner else tmp_path)
    assert (train.images.shape, test.images.shape) == ((100, 3, 32, 32), (20, 3, 32, 32))
    assert train.labels.tolist() + test.labels.tolist() == labels.ravel().tolist()
    assert train.images[23, 1, 2, 5] == pixels[1, 3, 1024 + 2 * 32 + 5]  # colour planes, each row by row
    assert test.images.numpy().tobytes() == pixels[5].tobytes()


@pytest.mark.parametrize(("layout", "name"), [("bin", "data_batch_3.bin"), ("py", "data_batch_3")])
@pytest.mark.parametrize("keep", [None, 0, 3073, 5000])  # 3073 bytes is a whole record
def test_a_missing_or_cut_off_file_is_named(tmp_path, layout, name, keep):
    path = write_cifar(tmp_path, layout)[0] / name
    if keep is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(KitError, match=name):
        cifar.read_cifar10(tmp_path)


def test_labels_out_of_range_are_refused(tmp_path):
    path = write_cifar(tmp_path)[0] / "test_batch.bin"
    path.write_bytes(b"\x63" + path.read_bytes()[1:])
    with pytest.raises(KitError, match="between 0 and 9"):
        cifar.read_cifar10(tmp_path)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (write_cifar(tmp_path, "py")[0] / "test_batch").write_bytes(pickle.dumps(MakesAFile()))
    with pytest.raises(KitError, match="only plain data"):
        cifar.read_cifar10(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layout", ["binary", "python"])
def test_cifar100_has_the_fine_labels(tmp_path, layout):
    train, test, notes = cifar.read_cifar100(write_cifar100(tmp_path, layout=layout))
    assert identify(train) + identify(test) == [(label, index) for index in range(3) for label in range(100)]
    assert train.labels.tolist() + test.labels.tolist() == [*range(100)] * 3
    assert notes == ("The files give 200 training and 100 test images, not the benchmark's 50,000 and 10,000.",)


@pytest.mark.parametrize(("layout", "name"), [("binary", "train.bin"), ("python", "train")])
@pytest.mark.parametrize("keep", [0, 5000, 50 * 3074, 199 * 3074])  # 3074 bytes is a whole record
def test_a_cut_off_cifar100_is_not_taken_for_a_subset(tmp_path, layout, name, keep):
    path = write_cifar100(tmp_path, layout=layout) / f"cifar-100-{layout}" / name
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(KitError, match=f"{name} is cut off"):
        cifar.read_cifar100(tmp_path)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A loopback server that stands in for the publisher, and an empty cache."""
    folder = write_cifar(tmp_path / "site")[0]
    archive = folder.with_name("cifar-10-binary.tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, folder.name)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            server.requests += 1

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder.parent))
    server.archive, server.cache, server.requests = archive, tmp_path / "cache", 0
    url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
    monkeypatch.setattr(download, "_RETRIES", 0)  # pooch waits between attempts
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        cifar, "BINARY", replace(cifar.BINARY, url=url, md5=hashlib.md5(archive.read_bytes()).hexdigest())
    )
    monkeypatch.setenv("C2ASR_CACHE_DIR", str(server.cache))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_jobs_on_one_empty_cache_download_once(site):
    with ThreadPoolExecutor(3) as pool:
        assert [len(train) for train, _, _ in pool.map(cifar.read_cifar10, [None] * 3)] == [100] * 3
    assert site.requests == 1
    assert not (site.cache / site.archive.name).exists()


def test_a_half_filled_cache_heals(site):
    (site.cache / cifar.BINARY.folder).mkdir(parents=True)
    (site.cache / cifar.BINARY.folder / "data_batch_1.bin").touch()
    assert len(cifar.read_cifar10(None)[0]) == 100


@pytest.mark.parametrize("fault", ["half a file", "a web page", "not found"])
def test_a_bad_download_caches_nothing_and_says_what_to_do(site, fault):
    if fault == "not found":
        site.archive.unlink()
    else:
        site.archive.write_bytes(site.archive.read_bytes()[:9000] if fault == "half a file" else b"<html>")
    with pytest.raises(KitError, match="Fetch it by hand"):
        cifar.read_cifar10(None)
    assert [path.name for path in site.cache.iterdir() if path.suffix != ".lock"] == []


def test_an_archive_placed_by_hand_is_checked_and_unpacked(site, tmp_path):
    placed = tmp_path / site.archive.name
    placed.write_bytes(site.archive.read_bytes()[:-1])
    with pytest.raises(KitError, match="wrong checksum"):
        cifar.read_cifar10(tmp_path)
    shutil.copy(site.archive, placed)
    assert len(cifar.read_cifar10(tmp_path)[1]) == 20
    assert (site.requests, placed.exists()) == (0, True)


def test_a_wrong_data_dir_shows_the_layout_and_downloads_nothing(site, tmp_path):
    with pytest.raises(KitError, match=r"cifar-10-batches-bin/data_batch_1\.bin"):
        cifar.read_cifar10(tmp_path / "typo")
    assert site.requests == 0
