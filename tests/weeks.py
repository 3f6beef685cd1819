"""A small stream of a user's own: folders of noisy images, week by week, and settings that train on it quickly."""

import zlib

import numpy as np
from PIL import Image
from torch import nn

QUICK = {"epochs": 2, "batch_size": 4, "memory_size": 6, "projector_dim": 8, "image_size": 12, "knn_k": 3}
QUICK |= {"progress": False, "scenario": "domain"}
NETWORK = """
import torch
from torch import nn

def make():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 6, 3, 2), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.1), nn.Conv2d(6, 8, 3))
"""


def write_week(folder, classes=("cat", "dog"), count=5):
    """The class "" stands for unlabelled images. The pixels depend on the names, and not on where the week is put."""
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(zlib.crc32(f"{folder.name}/{name}".encode()))
        for number in range(count):
            Image.fromarray(random.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(
                folder / name / f"{number}.png"
            )
    return folder.parent


def write_factory(folder):
    (folder / "network.py").write_text(NETWORK)
    return f"{folder / 'network.py'}:make"


def small_module():
    return nn.Sequential(nn.Conv2d(3, 6, 3, 2), nn.BatchNorm2d(6))
