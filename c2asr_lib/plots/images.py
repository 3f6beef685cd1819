"""Images as labelled rows."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from torch import Tensor
from torchvision.utils import make_grid

from .style import literal, panels


def image_rows(
    rows: Mapping[str, Tensor], title: str = "", captions: Mapping[str, Sequence[object]] | None = None
) -> Figure:
    """One labelled strip per entry. Images are [N, C, H, W], uint8 or in [0, 1].

    captions: for any of the rows, a text to put under each of its images.
    """
    captions = captions or {}
    columns = max(1, *map(len, rows.values()))
    cell = min(0.7, 10 / columns)
    height = cell + 0.08 + (0.45 * bool(title) + 0.25 * len(captions)) / len(rows)
    figure, axes = panels(len(rows), (cell * columns + 1.6, height), columns=1)
    for axis, (name, images) in zip(axes, rows.items(), strict=True):
        if len(images):
            pixels = images.detach().cpu().float() / (1 if images.is_floating_point() else 255)
            strip = make_grid(pixels.clamp(0, 1), nrow=len(images), padding=1, pad_value=1)
            axis.imshow(strip.permute(1, 2, 0).numpy(), extent=(0, len(images), 0, 1))
        texts = [literal(text) for text in captions.get(name, [])]
        axis.set(xlim=(0, columns), ylim=(0, 1), yticks=[], aspect="equal", frame_on=False)
        axis.set_xticks([i + 0.5 for i in range(len(texts))], texts, fontsize=8)
        axis.tick_params(length=0)
        axis.set_ylabel(literal(name), rotation=0, ha="right", va="center")
    if title:
        figure.suptitle(literal(title))
    return figure
