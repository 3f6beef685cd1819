import hashlib
import shutil
from dataclasses import replace

import pytest
from layouts import write_mnist

from c2asr_lib import KitError
from c2asr_lib.data.sources import mnist


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Small files in torchvision's folders, which the reader takes for the published ones."""
    for seed, (name, edition) in enumerate({"MNIST": mnist.MNIST, "FASHION": mnist.FASHION}.items()):
        raw = write_mnist(tmp_path, folder=f"{edition.folder}/raw", seed=seed) / edition.folder / "raw"
        paths = [path for split in ("train", "t10k") for path in sorted(raw.glob(f"{split}-*"))]
        checksums = tuple(hashlib.md5(path.read_bytes()).hexdigest() for path in paths)
        monkeypatch.setattr(mnist, name, replace(edition, content_md5=checksums))
    return tmp_path


@pytest.mark.parametrize("inner", ["", "MNIST", "MNIST/raw"])
def test_images_get_a_black_border(tmp_path, inner):
    train, test, notes = mnist.read_mnist(write_mnist(tmp_path) / inner)
    assert (train.images.shape, test.images.shape) == ((20, 1, 32, 32), (10, 1, 32, 32))
    inside = train.images[..., 2:30, 2:30]
    assert inside.numpy().tobytes() == (tmp_path / "MNIST/raw/train-images-idx3-ubyte").read_bytes()[16:]
    assert train.images.sum() == inside.sum()
    assert train.labels.tolist() == [*range(10)] * 2
    assert "20 training and 10 test" in notes[0]


def test_compressed_files_read_alike(tmp_path):
    plain = mnist.read_mnist(write_mnist(tmp_path))
    packed = mnist.read_fashion(write_mnist(tmp_path, folder="fashion-mnist", suffix=".gz"))
    assert plain.test.images.equal(packed.test.images)


def test_each_dataset_finds_its_own_folder(published):
    assert (mnist.read_mnist(published).test.labels[0], mnist.read_fashion(published).test.labels[0]) == (0, 1)
    shutil.rmtree(published / "FashionMNIST")
    with pytest.raises(KitError, match=r"(?s)No Fashion-MNIST.*FashionMNIST/raw"):
        mnist.read_fashion(published)


def test_in_a_folder_of_any_name_the_content_decides(published):
    folder = (published / "FashionMNIST" / "raw").rename(published / "downloads")
    assert len(mnist.read_fashion(folder).train) == 20
    with pytest.raises(KitError, match="belongs to Fashion-MNIST"):
        mnist.read_mnist(folder)


def test_one_file_of_the_other_dataset_is_noticed(published):
    shutil.copy(published / "MNIST/raw/t10k-images-idx3-ubyte", published / "FashionMNIST/raw")
    with pytest.raises(KitError, match="t10k-images-idx3-ubyte belongs to MNIST"):
        mnist.read_fashion(published)


@pytest.mark.parametrize("folder", ["downloads", "FashionMNIST/raw", "mnist/fashion-mnist"])
def test_unknown_files_need_a_folder_that_names_the_dataset(tmp_path, folder):
    with pytest.raises(KitError, match="folder called MNIST"):
        mnist.read_mnist(write_mnist(tmp_path, folder=folder) / folder)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "t10k-labels-idx1-ubyte"])
def test_a_missing_or_cut_off_file_is_named(tmp_path, name, suffix):
    path = write_mnist(tmp_path, suffix=suffix) / "MNIST/raw" / f"{name}{suffix}"
    for content in (path.read_bytes()[:-1], b"<html>" * 9, b"", None):
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(KitError, match=name):
            mnist.read_mnist(tmp_path)


def test_labels_must_match_the_images(tmp_path):
    raw = write_mnist(tmp_path) / "MNIST/raw"
    shutil.copy(raw / "t10k-labels-idx1-ubyte", raw / "train-labels-idx1-ubyte")
    with pytest.raises(KitError, match=r"train-labels.*20 images"):
        mnist.read_mnist(tmp_path)
