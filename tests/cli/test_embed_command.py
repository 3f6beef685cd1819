import shlex
import shutil

import numpy as np
import pytest
from photos import quick_run, write_photo
from PIL import Image

from c2asr_lib import cli
from c2asr_lib.studies.features import drawing


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A run that met no label, and its images."""
    folder = tmp_path_factory.mktemp("home")
    for number in range(12):
        write_photo(folder / "photos" / ("may", "june")[number % 2] / f"{number // 2}.png", number)
    quick_run(folder / "run", dataset=folder / "photos", scenario="domain", stop_after=None)
    (folder / "empty").mkdir()
    return folder


def embed(line):
    return cli.main(["embed", *shlex.split(line)])


def test_unlabelled_images_are_embedded_searched_and_drawn(home, tmp_path, monkeypatch, capsys):
    drawn, image_rows = [], drawing.image_rows
    monkeypatch.setattr(drawing, "image_rows", lambda rows, *rest: drawn.append(rows) or image_rows(rows, *rest))
    monkeypatch.chdir(tmp_path)
    shutil.copy(home / "photos/may/3.png", "3.png")
    flags = "--out f.npz --neighbours 3.png --neighbours june/3.png --count 9 --draw new/n.png"
    assert embed(f"{home}/run {home}/photos {flags}") == 0
    assert np.load("f.npz")["features"].shape == (12, 32)
    summary, first, second, _ = (part.splitlines() for part in capsys.readouterr().out.split("\n\n"))
    assert summary == ["f.npz now holds 32 features for each of 12 images."]
    assert (first[:2], len(first), len(second)) == (["Nearest to 3.png, by cosine:", "  1.000  may/3.png"], 10, 10)

    strips = list(drawn[0].values())
    assert [len(strip) for strip in strips] == [9, 2, 9, 2]
    assert [strips[0][0].equal(image) for image in strips[0][1:3]] == [True, False]
    assert Image.open("new/n.png").format == "PNG"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run photos", "Give --out FILE.npz"),
        ("run photos --out f.npz --count 3", "Name it with --neighbours"),
        ("run photos --out f.npz --draw n.png", "Name it with --neighbours"),
        ("run photos --out f.npz --neighbours may/0.png --count 0", "--count 0 is too few"),
        ("run photos --out f.npz --neighbours absent.png", "absent.png: it is missing"),
        ("run photos --out f.npz --neighbours may/0.png --draw n.txt", "must be a file that ends in .png"),
        ("run photos --out f.npz --neighbours may/0.png --draw photos/n.png", "Draw it elsewhere"),
        ("run photos/june --neighbours photos/may/0.png --draw photos/may/0.png", "Draw it elsewhere"),
        ("run photos --out f.npz --device abacus", "Unknown device"),
        ("run '' --out f.npz", "an empty name"),
        ("run absent --out f.npz", "absent is not a folder or an image"),
        ("run empty --out f.npz", "There is no image in empty"),
        ("photos run --out f.npz", "photos has no encoder.pt"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(line, message, home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    before = sorted(home.rglob("*"))
    assert embed(line) == 2
    assert message in capsys.readouterr().err
    assert sorted(home.rglob("*")) == before
