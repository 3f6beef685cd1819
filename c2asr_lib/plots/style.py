"""The look that all figures share. A series is told apart by its line and marker as well as its colour."""

from typing import Any

import numpy as np
import torch
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000")  # from Okabe and Ito's palette
_LINES = ("-", "--", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")


def series(index: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _LINES[index % len(_LINES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


def panels(
    count: int, size: tuple[float, float], columns: int | None = None, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """`count` panels of `size` inches each. The figure bypasses pyplot, so it needs no closing."""
    columns = min(columns or count, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    for axis in axes[:count]:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def drawable(text: object) -> str:
    """The text, with an escape for each character that the fonts would draw as an empty box."""
    families = (font_manager.FontProperties(family=[family]) for family in rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(family)) for family in families]
    return "".join(
        char if char == "\n" or any(font.get_char_index(ord(char)) for font in fonts) else ascii(char)[1:-1]
        for char in str(text)
    )


def literal(text: object, longest: int | None = None) -> str:
    """A name that matplotlib can draw, and will not read as a formula."""
    shown = drawable(text)
    if longest and len(shown) > longest:  # long names mostly differ at one end
        shown = f"{shown[: longest // 2]}…{shown[-longest // 2 :]}"
    return shown.replace("$", r"\$")


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    return np.asarray(values)
