"""Small datasets of a user's own. Every image is one flat grey, whose level says which image it is."""

import struct
import zlib

import numpy as np
from PIL import Image

from c2asr_lib.data import find_dataset, load_stream
from c2asr_lib.training.resolve import configure

ANIMALS = {"ant": 5, "bee": 5, "cat": 5, "dog": 5}
# Levels 0 to 14 are the first week's, 15 to 28 the second's, and 29 to 32 the tenth's.
WEEKS = {
    **{"week1/cat": 10, "week1/dog": 5},
    **{"week2/ant": 1, "week2/cat": 5, "week2/dog": 5, "week2": 3},
    "week10": 4,
}


def write_grey(path, level, side=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (side, side), level).save(path, "PNG")
    return path


def write_classes(root, sizes=ANIMALS, first=0):
    """The levels count up from `first`, class by class."""
    names = [f"{name}/{number}.png" for name, size in sizes.items() for number in range(size)]
    for level, name in enumerate(names, start=first):
        write_grey(root / name, level)
    return root


def png_bytes(width, height, depth, colour_type, rows):
    """Written without Pillow, which cannot save 16-bit colour."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def sixteen_bit_png(pixels):
    return png_bytes(pixels.shape[1], pixels.shape[0], 16, 2, (pixels.astype(np.uint16) * 257).astype(">u2"))


def config_for(dataset, **changes):
    return configure("finetune", "lesson", {"dataset": dataset, **changes})


def stream_of(dataset, **changes):
    return load_stream(config_for(dataset, **changes))


def levels(batch):
    return batch.images[:, 0, 0, 0].tolist()


def all_levels(task):
    """The levels of the task's training images, of its bank and of its scored images, each in order."""
    return [levels(part) for part in (task.train, task.bank, task.test)]


def contents(dataset, **changes):
    """For each class, the levels of its training images and of its scored ones."""
    found = find_dataset(config_for(dataset, **changes))
    splits = found.read(None)[:2]
    return {
        name: tuple(levels(split[split.labels == label]) for split in splits)
        for label, name in enumerate(found.class_names)
    }


def counts(dataset, **changes):
    return {name: tuple(map(len, splits)) for name, splits in contents(dataset, **changes).items()}
