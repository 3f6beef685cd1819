"""A batch of images on disk reads only the rows that someone looks at."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2asr_lib import Batch
from c2asr_lib.data.on_disk import ImagesOnDisk

PIXELS = np.random.default_rng(0).integers(256, size=(10, 4, 5, 3), dtype=np.uint8)
PLANES = torch.from_numpy(PIXELS).movedim(3, 1)


class Watched:
    def __init__(self, pixels):
        self.pixels, self.shape, self.reads = pixels, pixels.shape, []

    def __getitem__(self, rows):
        self.reads.append(rows.tolist())
        return self.pixels[rows]


def on_disk(pixels=PIXELS):
    array = Watched(pixels)
    return Batch(ImagesOnDisk(array, torch.arange(10)), torch.arange(10)), array.reads


@given(st.lists(st.integers(0, 9), max_size=12), st.slices(12))
def test_only_the_rows_that_are_looked_at_are_read(rows, part):
    part = slice(part.start, part.stop)
    batch, reads = on_disk()
    chosen = batch[torch.tensor(rows, dtype=torch.long)].with_task(1).with_extra(score=torch.zeros(len(rows)))
    joined = Batch.cat([chosen.to(torch.device("cpu"))[part], batch[batch.labels > 7], batch[[3]]])
    joined = joined.with_labels(joined.labels + 1)
    expected = [*rows[part], 8, 9, 3]
    assert (len(joined), joined.image_shape, repr(joined).count("3×4×5"), reads) == (len(expected), (3, 4, 5), 1, [])
    assert torch.equal(joined.images, PLANES[expected])
    assert reads == [expected]


@pytest.mark.parametrize("other", [on_disk(255 - PIXELS)[0], Batch(255 - PLANES, torch.arange(10))])
def test_joining_different_sources_keeps_each_ones_images(other):
    joined = Batch.cat([on_disk()[0][:2], other[:3]])
    assert torch.equal(joined.images, torch.cat([PLANES[:2], 255 - PLANES[:3]]))


def test_changing_what_was_read_leaves_the_file_alone(tmp_path):
    PIXELS.tofile(tmp_path / "images")
    images = ImagesOnDisk(np.memmap(tmp_path / "images", np.uint8, "r", shape=PIXELS.shape), torch.arange(10))
    images[2:5].read().zero_()
    assert torch.equal(images.read(), PLANES)


@pytest.mark.parametrize("count", [0, 1, 600])
def test_any_number_of_mapped_rows_is_read_in_order(tmp_path, count):
    pixels = np.random.default_rng(0).integers(256, size=(700, 2, 4, 3), dtype=np.uint8)
    pixels.tofile(tmp_path / "pixels")
    rows = torch.randperm(700)[:count]
    images = ImagesOnDisk(np.memmap(tmp_path / "pixels", np.uint8, "r", shape=pixels.shape), rows)
    for _ in ("first", "after the pages were let go"):
        assert torch.equal(images.read(), torch.from_numpy(pixels)[rows].permute(0, 3, 1, 2))
