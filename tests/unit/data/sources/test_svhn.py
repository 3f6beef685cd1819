import numpy as np
import pytest
from layouts import identify, write_svhn
from scipy.io import savemat

from c2asr_lib import KitError
from c2asr_lib.data.sources import svhn


@pytest.mark.parametrize("inner", ["", "SVHN"])
def test_the_label_ten_is_the_digit_zero(tmp_path, inner):
    write_svhn(tmp_path / inner)
    train, test, notes = svhn.read(tmp_path)
    assert identify(train) + identify(test) == [(digit, index) for index in range(3) for digit in range(10)]
    assert train.labels.tolist() + test.labels.tolist() == [*range(10)] * 3
    assert "not the benchmark's 73,257 and 26,032" in notes[0]


def test_a_missing_or_cut_off_file_is_named(tmp_path):
    path = write_svhn(tmp_path) / "test_32x32.mat"
    whole = path.read_bytes()
    for content in (whole[:-20], whole[:200], whole[:128], b"<html>" * 50, b"", None):
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(KitError, match=path.name):
            svhn.read(tmp_path)


@pytest.mark.parametrize(
    ("shape", "labels", "message"),
    [
        ((2, 32, 32, 3), [1, 2], "32×32×3×N"),
        ((32, 32, 3, 2), [0, 9], "between 1 and 10"),
        ((32, 32, 3, 2), [1], "2 im"),
    ],
)
def test_other_arrays_are_refused(tmp_path, shape, labels, message):
    savemat(write_svhn(tmp_path) / "test_32x32.mat", {"X": np.zeros(shape, np.uint8), "y": labels})
    with pytest.raises(KitError, match=message):
        svhn.read(tmp_path)
