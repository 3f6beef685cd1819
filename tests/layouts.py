"""Small datasets in their publishers' layouts. A `picture`'s colour says which image it is."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image

from c2asr_lib.data.sources import miniimagenet

MINI_IDS = miniimagenet.VALIDATION_CLASSES + miniimagenet.CLASSES
STEP = 20  # between two colours; far more than JPEG changes one


def picture(group, index, size):
    """uint8 [size, size, 3], for a group below 169 and an index below 13. The top right quarter is white."""
    pixels = np.full((size, size, 3), 255, dtype=np.uint8)
    pixels[size // 2 :] = pixels[:, : size // 2] = STEP * (np.array([group // 13, group, index]) % 13)
    return pixels


def identify(batch):
    """The (group, index) of each `picture` in a batch, which must be upright."""
    images = batch.images
    assert (images[:, :, 0, -1] > 240).all()
    corners = (images[:, :, [0, -1], [0, -1]] / STEP).round().long()
    assert corners[..., 0].equal(corners[..., 1])
    return [(13 * red + green, blue) for red, green, blue in corners[..., 0].tolist()]


def save_image(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=95, compress_level=1)


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_miniimagenet(root, per_class=6, *, layout="flat", size=84, lists=False):
    """Image i of DualNet's class c is `picture(c, i)`. Returns `root`.

    layout: flat, folders, cache or category. lists: add DualNet's lists, with each class's image 0 as its test image.
    """
    root.mkdir(parents=True, exist_ok=True)
    by_id = sorted(MINI_IDS)
    for part, ids in {"train": by_id[:64], "val": by_id[64:80], "test": by_id[80:]}.items():
        keys = [(wnid, index) for wnid in ids for index in range(per_class)]
        images = (picture(MINI_IDS.index(wnid), index, size) for wnid, index in keys)
        if layout in ("flat", "folders"):
            for (wnid, index), image in zip(keys, images, strict=True):
                folder = root / "images" if layout == "flat" else root / "processed_images" / part / wnid
                save_image(image, folder / f"{wnid}{index:08}.jpg")
        if layout == "flat":
            write_lines(root / f"{part}.csv", ["filename,label", *(f"{w}{i:08}.jpg,{w}" for w, i in keys)])
        elif layout == "cache":
            rows = {wnid: list(range(n * per_class, (n + 1) * per_class)) for n, wnid in enumerate(ids)}
            content = {"image_data": np.stack(list(images)), "class_dict": rows}
            (root / f"mini-imagenet-cache-{part}.pkl").write_bytes(pickle.dumps(content))
        elif layout == "category":
            content = {
                b"data": np.stack(list(images)),
                b"labels": [by_id.index(wnid) for wnid, _ in keys],
                b"catname2label": {wnid.encode(): by_id.index(wnid) for wnid in ids},
            }
            name = "train_phase_train" if part == "train" else part
            (root / f"miniImageNet_category_split_{name}.pickle").write_bytes(pickle.dumps(content))
    if lists:
        for stream, labels in {"val": range(15), "cl": range(15, 100)}.items():
            for split, indices in {"test": [0], "train": range(1, per_class)}.items():
                lines = [f"/data/images/{MINI_IDS[label]}{i:08}.jpg,{label}" for label in labels for i in indices]
                write_lines(root / f"mini_{stream}_{split}.csv", lines)
    return root


def write_core50(root, frames=1, *, layout="folders", size=128, lists=False):
    """Each object has 8 × `frames` training images, which look like `picture(object, recording)`. Returns `root`.

    layout: folders, bin, npz or compressed. lists: add DualNet's lists, without the last frame of s3/o43.
    """
    root.mkdir(parents=True, exist_ok=True)
    clips = {
        f"s{recording}/o{number}/C_{recording:02}_{number:02}_{frame:03}.png": (number, recording)
        for recording in range(1, 12)
        for number in range(1, 51)
        for frame in range(frames)
    }
    if layout == "folders":
        for name, clip in clips.items():
            save_image(picture(*clip, size), root / f"core50_{'32x32' if size <= 32 else '128x128'}" / name)
    else:
        names = sorted(clips)  # as text, so s10 comes before s2
        (root / "paths.pkl").write_bytes(pickle.dumps(names, protocol=0))
        array = np.stack([picture(*clips[name], size) for name in names])
        if layout == "bin":
            array.tofile(root / "core50_imgs.bin")
        else:
            {"npz": np.savez, "compressed": np.savez_compressed}[layout](root / "core50_imgs.npz", x=array)
    if lists:
        del clips[f"s3/o43/C_03_43_{frames - 1:03}.png"]
        for split in ("tr", "te"):
            chosen = [name for name, (_, recording) in clips.items() if (recording in (3, 7, 10)) == (split == "te")]
            write_lines(root / f"core50_{split}.csv", [f"/data/core50/{name},{clips[name][0]}" for name in chosen])
    return root


def write_cifar100(root, per_class=2, *, layout="binary"):
    """`per_class` training images of each class and one test image, each `picture(label, index)`. Returns `root`."""
    folder = root / f"cifar-100-{layout}"
    folder.mkdir(parents=True)
    for split, indices in {"train": range(per_class), "test": [per_class]}.items():
        fine = np.array([*range(100)] * len(indices), dtype=np.uint8)
        planes = [picture(label, index, 32).transpose(2, 0, 1).ravel() for index in indices for label in range(100)]
        if layout == "binary":
            np.column_stack([fine // 5, fine, np.stack(planes)]).tofile(folder / f"{split}.bin")
        else:
            content = {"data": np.stack(planes), "fine_labels": fine.tolist(), "coarse_labels": (fine // 5).tolist()}
            (folder / split).write_bytes(pickle.dumps(content, 2))
    return root


def write_tinyimagenet(root, per_class=2, *, classes=100, size=64):
    """Like `write_cifar100`. The ids fall from line to line, so sorting them would reverse the labels."""
    folder = root / "tiny-imagenet-200"
    ids = [f"n{999 - label:08}" for label in range(classes)]
    for label, wnid in enumerate(ids):
        for index in range(per_class):
            save_image(picture(label, index, size), folder / "train" / wnid / "images" / f"{wnid}_{index}.JPEG")
        save_image(picture(label, per_class, size), folder / "val" / "images" / f"val_{label}.JPEG")
    write_lines(folder / "wnids.txt", ids)
    lines = [f"val_{label}.JPEG\t{wnid}\t0\t0\t63\t63" for label, wnid in enumerate(ids)]
    write_lines(folder / "val" / "val_annotations.txt", lines)
    return root


def write_mnist(root, per_class=2, *, folder="MNIST/raw", suffix="", seed=0):
    """Random images, with the labels 0 to 9 in turn. suffix: "" or ".gz". Returns `root`."""
    (root / folder).mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for split, count in {"train": 10 * per_class, "t10k": 10}.items():
        images = struct.pack(">4I", 2051, count, 28, 28) + random.bytes(count * 28 * 28)
        labels = struct.pack(">2I", 2049, count) + bytes((row + seed) % 10 for row in range(count))
        for name, content in {"images-idx3": images, "labels-idx1": labels}.items():
            (root / folder / f"{split}-{name}-ubyte{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    return root


def write_svhn(root, per_class=2):
    """Like `write_cifar100`, for the digits 0 to 9."""
    from scipy.io import savemat

    root.mkdir(parents=True, exist_ok=True)
    for split, indices in {"train": range(per_class), "test": [per_class]}.items():
        images = np.stack([picture(digit, index, 32) for index in indices for digit in range(10)], axis=3)
        labels = np.array([10, *range(1, 10)] * len(indices), dtype=np.uint8)[:, None]
        savemat(root / f"{split}_32x32.mat", {"X": images, "y": labels}, do_compression=True)
    return root
