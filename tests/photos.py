"""Image files as users save them, and a quick run to embed them with."""

import numpy as np
from helpers import TINY
from PIL import Image

import c2asr_lib as cl

QUICK = TINY | {"epochs": 1, "stop_after": 1, "progress": False}


def quick_run(out, method="finetune", **changes):
    return cl.run(method, out=out, **QUICK | changes)


def write_photo(path, seed=0, size=(40, 30), mode="RGB", **saving):
    """Blocks of random colour under noise, so that both a change of scale and a turn show in the features."""
    random = np.random.default_rng(seed)
    blocks = Image.fromarray(random.integers(200, size=(3, 3, 4), dtype=np.uint8)).resize(
        size, Image.Resampling.NEAREST
    )
    image = Image.fromarray(np.asarray(blocks) + random.integers(56, size=(*size[::-1], 4), dtype=np.uint8))
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if mode == "RGBA" else image.convert("RGB").convert(mode)).save(path, **saving)
    return path


def write_awkward_photos(folder, seed=0):
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    return [
        write_photo(folder / "clear.png", seed, (90, 70), "RGBA"),
        write_photo(folder / "grey.png", seed + 1, (70, 70), "L"),
        write_photo(folder / "large.jpg", seed + 2, (600, 400)),
        write_photo(folder / "plain.png", seed + 3, (80, 100)),
        write_photo(folder / "turned.jpg", seed + 4, (90, 70), exif=on_its_side),
    ]
