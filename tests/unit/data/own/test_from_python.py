"""Arrays and torch Datasets as `dataset=`."""

import random

import numpy as np
import pytest
import torch
from helpers import TINY
from own_images import WEEKS, all_levels, config_for, levels, stream_of, write_classes
from PIL import Image
from torch.utils.data import Dataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

import c2asr_lib as cl
from c2asr_lib import KitError
from c2asr_lib.data import as_dataset
from c2asr_lib.errors import Paused

PIXELS = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
TENSOR = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
LABELS = np.arange(20) // 5
QUICK = TINY | {"epochs": 1, "progress": False}


@pytest.mark.parametrize(
    "value",
    [
        (PIXELS, LABELS),
        (PIXELS / 255, LABELS.astype(float)),
        (TENSOR, list(map(str, LABELS))),
        (TENSOR.div(255).requires_grad_(), torch.from_numpy(LABELS)[:, None]),
        TensorDataset(TENSOR, torch.from_numpy(LABELS)),
        (list(map(Image.fromarray, PIXELS)), LABELS),
        list(zip(map(Image.fromarray, PIXELS), LABELS, strict=True)),
    ],
)
def test_every_form_gives_the_same_images_and_the_same_text(value):
    stream = stream_of(value, tasks=1)
    assert stream.spec.class_names == ("0", "1", "2", "3")
    assert torch.equal(stream.tasks[0].test.images, TENSOR[4::5])
    assert config_for(value).model_dump()["dataset"] == as_dataset((PIXELS, LABELS))


def test_the_text_changes_with_any_pixel_label_or_boundary():
    changed = PIXELS.copy()
    changed[-1, -1, -1, -1] ^= 1
    values = [
        PIXELS,
        changed,
        (PIXELS, LABELS),
        (PIXELS, LABELS[::-1]),
        [PIXELS],
        *(np.split(PIXELS, [n]) for n in (5, 6)),
    ]
    assert len(set(map(as_dataset, values))) == len(values)


@pytest.mark.parametrize("grey", [PIXELS[..., 0], PIXELS[..., :1], TENSOR[:, :1], TensorDataset(TENSOR[:, 0])])
def test_grey_images_without_labels_are_one_unlabelled_task(grey):
    (task,) = stream_of(grey).tasks
    assert (levels(task.train), task.train.image_shape, len(task.bank)) == (PIXELS[:, 0, 0, 0].tolist(), (3, 64, 64), 0)


def test_a_list_gives_tasks_and_a_dict_names_them():
    parts = [(PIXELS[:6], ["b", "b", -1, None, "a", np.nan]), (PIXELS[6:], None)]
    stream = stream_of(parts)
    assert (stream.spec.task_names, stream.spec.class_names) == ((), ("a", "b"))
    assert [task.train.labels.tolist() for task in stream.tasks] == [[0, 1, -1, -1, -1], [-1] * 14]
    assert stream_of(dict(zip("za", parts, strict=True))).spec.task_names == ("z", "a")
    assert [len(task.train) for task in stream_of(parts, scenario="data", tasks=2).tasks] == [10, 9]
    for value, found in ((parts, "a list of tasks"), (parts[0], "without a label")):
        with pytest.raises(KitError, match=f"{found}, which scenario=class"):
            config_for(value, scenario="class")


def test_an_image_folder_reads_as_its_folder_does(tmp_path):
    write_classes(tmp_path, WEEKS)
    first, second = ImageFolder(tmp_path / "week1"), ImageFolder(tmp_path / "week2", ToTensor())
    given, walked = stream_of([first, Subset(second, range(11))]), stream_of(tmp_path, scenario="domain")
    assert given.spec.class_names == walked.spec.class_names
    assert [all_levels(task)[1:] for task in given.tasks] == [all_levels(task)[1:] for task in walked.tasks[:2]]


def test_random_transforms_are_read_once_and_alike_and_leave_the_caller_alone():
    class Noisy(Dataset):
        reads = 0

        def __len__(self):
            return 4

        def __getitem__(self, index):
            self.reads += 1
            return torch.rand(8, 8) * np.random.rand() * random.random()

    def draws(between):
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(1)
        between()
        return torch.rand(()), np.random.rand(), random.random()

    noisy = Noisy()
    assert draws(lambda: stream_of(noisy)) == draws(lambda: None)
    assert noisy.reads == 4
    first = as_dataset(noisy)
    draws(lambda: (np.random.rand(), random.random()))  # which leaves every generator in another state
    assert as_dataset(noisy) == first


def test_the_images_are_copied():
    pixels = np.full((4, 8, 8, 3), 7, np.uint8)
    given = as_dataset(pixels)
    pixels[:] = 0
    assert levels(stream_of(given).tasks[0].train) == [7] * 4


def test_large_images_keep_the_detail_that_the_run_needs():
    large = np.random.default_rng(0).integers(256, size=(2, 3, 80, 80), dtype=np.uint8)
    assert np.array_equal(stream_of(large, image_size="80").tasks[0].train.images, large)
    with pytest.raises(KitError, match="kept at 64 pixels, and the run needs 80"):
        stream_of(as_dataset(large), image_size=80)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (PIXELS / 127.5 - 1, "Leave out any Normalize"),
        (PIXELS / 1, "Divide them by"),
        (PIXELS * np.nan, "floats must be from 0 to 1"),
        (PIXELS.astype(np.int64), "int64.*Give uint8"),
        (PIXELS[0], r"\[8, 8, 3\] is not clearly a set of images"),
        (PIXELS.reshape(20, -1), "not clearly a set of images"),
        (PIXELS[:, :3], r"channels of an image of the shape \[3, 8, 3\]"),
        (np.zeros((5, 8, 8, 4), np.uint8), "1 or 3 channels"),
        (PIXELS[:0], "no image"),
        ([], "is empty"),
        (None, "It is a NoneType"),
        ((PIXELS, LABELS[1:]), "20 images need one label each"),
        ((PIXELS, LABELS / 2), "A label is 0.5"),
        ((PIXELS, np.eye(20)), r"A label is an array of the shape \[20\]"),
        ((PIXELS, LABELS * 0), "one class"),
        ((PIXELS, LABELS, LABELS), "A tuple must be"),
        ([PIXELS, LABELS], "The task '2' of dataset="),
        (["may", "june"], "It is a str"),
        (TensorDataset(TENSOR, TENSOR, TENSOR), "An item has 3 parts"),
        (Subset([{"image": PIXELS[0]}], [0]), "An image is a dict"),
        ({1: PIXELS, "1": PIXELS}, "a name of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unclear_is_refused_with_its_fix(value, message):
    with pytest.raises(KitError, match=message):
        config_for(value)


def test_a_run_resumes_is_not_repeated_and_needs_its_images_again(tmp_path, caplog):
    def run(labels=LABELS, **options):
        return cl.run("finetune", dataset=(PIXELS, labels), **QUICK, **options)

    with pytest.raises(Paused):
        run(out=tmp_path, stop=lambda: True)
    result = run(out=tmp_path)
    assert result.history == run().history == run(out=tmp_path).history
    assert ("Carrying on" in caplog.text, "already holds this run" in caplog.text) == (True, True)
    with pytest.raises(KitError, match="holds a different run: dataset is 'python:20 images#"):
        run(LABELS[::-1], out=tmp_path)
    with pytest.raises(KitError, match="Pass it again as dataset="):
        cl.run(**result.config.flat())
