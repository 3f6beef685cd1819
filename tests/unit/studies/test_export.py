"""An export gives `embed`'s features in a process that cannot import the kit, and harms no file of the user's."""

import errno
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from photos import quick_run, write_awkward_photos
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import c2asr_lib as cl
from c2asr_lib import cli
from c2asr_lib.studies import export as exporting
from c2asr_lib.support import files

ROOT = Path(__file__).parents[3]
FORMAT_1 = ROOT / "tests" / "fixtures" / "encoder-v1.pt"
BLOCKS = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "features.md").read_text(encoding="utf-8"))
SCRIPT, BY_TIMM = (next(code for code in BLOCKS if words in code) for words in ("strict=True", "local-dir:"))
PROGRAMS = """
import torch
for folder in sys.argv[1:]:
    encoder, images = torch.export.load(f"{folder}/encoder.pt2").module(), torch.load(f"{folder}/images.pt")
    torch.save([encoder(images[:1]), encoder(images)], f"{folder}/features.pt")
"""


def run_without(packages, code, *arguments, cwd):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({packages}))\n"
    done = subprocess.run([sys.executable, "-c", blocked + code, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def quick_programs(monkeypatch):
    monkeypatch.setattr(exporting, "_program", lambda encoder: b"program")


@pytest.mark.parametrize(("name", "size"), [("test_resnet", 64), ("test_vit", 32)])
def test_the_documented_scripts_reproduce_embed_without_the_kit(name, size, tmp_path):
    for seed, label in ((0, "a"), (10, "b")):
        paths = write_awkward_photos(tmp_path / "data" / label, seed)
    # At 32 pixels the run resized twice, so timm's transform agrees only on an image of one colour.
    (Image.open(paths[3]) if size == 64 else Image.new("RGB", (90, 70), "teal")).save(tmp_path / "cat.jpg")
    changes = {"dataset": tmp_path / "data", "image_size": size}
    quick_run(tmp_path / "first", backbone=f"timm:{name}", pretrained=False, **changes)
    quick_run(run := tmp_path / "second", backbone=tmp_path / "first", **changes)
    written = cl.export(run, tmp_path / "exported")
    assert sorted(written) == sorted((tmp_path / "exported").iterdir())

    code = f"{SCRIPT}\n{BY_TIMM}\nnp.save('by_timm.npy', features.detach())"
    run_without(["c2asr_lib"], code, "exported", *paths, cwd=tmp_path)
    expected = cl.embed(run, tmp_path / "data" / "b").features
    assert expected.std(axis=0).max() > 1e-3
    np.testing.assert_allclose(np.load(tmp_path / "features.npy"), expected, atol=1e-5)
    expected = cl.embed(run, tmp_path / "cat.jpg").features
    np.testing.assert_allclose(np.load(tmp_path / "by_timm.npy"), expected, atol=1e-5)


def test_any_backbones_program_needs_only_torch_and_takes_any_number_of_images(tmp_path):
    quick_run(tmp_path / "pnn", "pnn", stop_after=2)
    quick_run(tmp_path / "vit", backbone="timm:test_vit", pretrained=False, image_size=32)
    quick_run(tmp_path / "module", backbone=nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)))
    runs = {tmp_path / f"{n}": run for n, run in enumerate([FORMAT_1, *sorted(tmp_path.iterdir())])}
    for folder, run in runs.items():
        cl.export(run, folder)
        taken = json.loads((folder / "preprocessing.json").read_text())["program_input"]
        images = torch.randint(256, (5, *taken["shape"][1:]), dtype=getattr(torch, taken["dtype"]))
        torch.save(images, folder / "images.pt")
    run_without(["c2asr_lib", "timm", "transformers", "torchvision"], PROGRAMS, *runs, cwd=tmp_path)
    for folder, run in runs.items():
        expected = cl.load_encoder(run)(torch.load(folder / "images.pt"))
        torch.testing.assert_close(torch.load(folder / "features.pt"), [expected[:1], expected])
        assert (folder / "config.json").exists() == (run.name == "vit")
    with pytest.raises(RuntimeError, match="dtype"):
        torch.export.load(folder / "encoder.pt2").module()(images / 255)


def test_a_network_that_cannot_be_recorded_leaves_the_rest_and_fails(tmp_path, capsys, quick_programs):
    class Branching(nn.Conv2d):
        mean, std = [0.25], [0.5]

        def forward(self, pixels):
            return super().forward(pixels if pixels.sum() > -1e9 else -pixels)

    result, out = quick_run(tmp_path / "run", backbone=Branching(1, 4, 3), displacement=0), tmp_path / "out"
    cl.export(FORMAT_1, out)  # whose program must not stay beside the new weights
    assert cli.main(["export", str(tmp_path / "run"), "--out", str(out)]) == 2
    assert "'model.safetensors', but no encoder.pt2" in capsys.readouterr().err
    assert sorted(contents(out)) == ["model.safetensors", "preprocessing.json"]
    torch.testing.assert_close(load_file(out / "model.safetensors"), dict(result.encoder.trunk.network.state_dict()))
    expected = {"format_version": 1, "decoded_size": 28, "size": 12, "squash": True, "interpolation": "bilinear"}
    expected |= {"channels": 1, "mean": [0.25], "std": [0.5], "pixel_range": "per_image", "program_input": None}
    assert expected.items() <= json.loads((out / "preprocessing.json").read_text()).items()


@pytest.mark.parametrize("name", ["config.json", "preprocessing.json", "model.safetensors"])
def test_an_earlier_export_is_replaced_and_a_users_files_never_are(name, tmp_path, quick_programs):
    (tmp_path / "notes.txt").write_text("mine")
    cl.export(FORMAT_1.with_name("encoder-v1-fast-slow.pt"), tmp_path)
    earlier = contents(tmp_path)
    assert cli.main(["export", str(FORMAT_1), "--out", str(tmp_path)]) == 0
    changed = {key for key, content in contents(tmp_path).items() if content != earlier.get(key)}
    assert changed == {"model.safetensors", "preprocessing.json"}

    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(cl.KitError, match=f"'{name}'.* which export did not write"):
        cl.export(FORMAT_1, tmp_path)
    with pytest.raises(cl.KitError, match="is not a folder"):
        cl.export(FORMAT_1, tmp_path / "notes.txt")
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_no_half_written_folder(tmp_path, monkeypatch, quick_programs):
    def full_at_the_weights(file):
        if files.os.fstat(file).st_size > 2000:
            raise OSError(errno.ENOSPC, "No space left on device")

    cl.export(FORMAT_1.with_name("encoder-v1-fast-slow.pt"), tmp_path / "old")
    before = contents(tmp_path / "old")
    monkeypatch.setattr(files.os, "fsync", full_at_the_weights)
    for name in ("old", "new"):
        with pytest.raises(cl.KitError, match="No space left"):
            cl.export(FORMAT_1, tmp_path / name)
    assert (list(contents(tmp_path)), contents(tmp_path / "old")) == (["old"], before)
