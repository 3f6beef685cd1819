"""What a stability score goes with: the paper's class centres, and two rivals that have nothing to do with class."""

from statistics import fmean

import torch
from torch import Tensor

from ..data import Batch
from ..data.image_ops import greyscale
from ..stability import centrality

_IMAGES_PER_PASS = 500


def contrast(grey: Tensor) -> Tensor:
    """The deviation of each image's grey levels."""
    return grey.flatten(1).std(dim=1)


def plain_border(grey: Tensor) -> Tensor:
    """Minus the deviation in a frame an eighth of the side wide, which stands in for the background."""
    frame = torch.ones(grey.shape[-2:], dtype=torch.bool)
    margin = max(1, min(frame.shape) // 8)
    frame[margin:-margin, margin:-margin] = False
    return -grey[..., frame].flatten(1).std(dim=1)


def stability_correlations(scores: Tensor, features: Tensor, data: Batch) -> dict[str, float]:
    """Spearman's ρ of `scores` with each measure within a class, averaged over the classes that have one."""
    from scipy.stats import spearmanr  # slow to import

    labels, scores = data.labels.cpu(), scores.cpu()
    measures = {"centrality": centrality(features, labels), **_measure_pixels(data)}
    found: dict[str, list[float]] = {}
    for label in labels.unique():
        members = labels == label
        for name, values in measures.items():
            pair = scores[members], values[members]
            if all(len(column.unique()) > 1 and column.isfinite().all() for column in pair):
                found.setdefault(f"rho_{name}", []).append(float(spearmanr(*pair).statistic))
    return {name: fmean(values) for name, values in found.items()}


def _measure_pixels(data: Batch) -> dict[str, Tensor]:
    pieces = []
    for start in range(0, len(data), _IMAGES_PER_PASS):
        grey = greyscale(data[start : start + _IMAGES_PER_PASS].images.cpu().float())
        pieces.append(torch.stack([contrast(grey), plain_border(grey)]))
    return dict(zip(("contrast", "plain_border"), torch.cat(pieces, dim=1), strict=True))
