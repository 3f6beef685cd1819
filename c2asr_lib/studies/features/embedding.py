"""What `embed` returns: the features of a folder's images, and a search among them."""

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from ...errors import KitError
from ...store.encoder import ImageEncoder
from ...store.pictures import Picture
from ...support.text import counted

_ROWS_PER_PASS = 4096


class Neighbour(NamedTuple):
    path: str  # one of the embedding's `paths`
    cosine: float


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """`features[i]` belongs to the image `root / paths[i]`."""

    root: Path
    paths: list[str]
    features: np.ndarray  # float32 [N, dim], mapped from a temporary file
    skipped: dict[str, str]  # what is wrong with each bad file that was left out
    reused: bool  # the file `out` already held these features
    encoder: ImageEncoder

    def __repr__(self) -> str:
        return f"<Embedding of {counted(len(self.paths), 'image')}, each with {self.features.shape[1]} features>"

    def neighbours(self, image: Picture, count: int = 8) -> list[Neighbour]:
        """The images that are nearest by cosine, nearest first. A file is not its own neighbour, but a copy of it is.

        image: a PIL image or a path. A path that leads nowhere from the working folder is looked for below `root`.
        """
        if not isinstance(count, Integral) or count < 1:
            raise KitError(f"count={count!r} is not a number of neighbours. Give a whole number from 1 up.")
        file = locate(image, self.root) if isinstance(image, str | os.PathLike) else None
        with torch.no_grad():
            query = F.normalize(self.encoder([file or image]).cpu())[0]
        cosines = torch.empty(len(self.paths))
        for start in range(0, len(self.paths), _ROWS_PER_PASS):
            rows = slice(start, start + _ROWS_PER_PASS)
            cosines[rows] = F.normalize(torch.from_numpy(self.features[rows])) @ query

        nearest: list[Neighbour] = []
        for row in cosines.argsort(descending=True, stable=True).numpy():
            if not file or os.path.realpath(file) != os.path.realpath(self.root / self.paths[row]):
                nearest.append(Neighbour(self.paths[row], float(cosines[row].clamp(-1, 1))))
            if len(nearest) == count:
                break
        return nearest


def locate(image: str | os.PathLike, root: Path) -> Path:
    path = Path(image).expanduser()
    return root / path if not os.path.lexists(path) and os.path.lexists(root / path) else path
