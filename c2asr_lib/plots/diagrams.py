"""Drawings that explain a method."""

from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure

from .style import panels, series


def continuity_diagram() -> Figure:
    """One direction of Eq. 8 for one past task: who sees which view, and which way the loss acts."""
    figure, axes = panels(2, (9, 2.1), columns=1)
    halves = [
        ("an image stored\nfrom task τ", "PULL together\nweight β"),
        ("an image of the\ncurrent task t", "PUSH apart\nweight 1"),
    ]
    for index, (axis, (source, action)) in enumerate(zip(axes, halves, strict=True)):
        colour = series(index)["color"]
        boxes = {
            "image": (1.0, 1.0, source, "white"),
            "view 1": (3.0, 1.6, "view 1", "white"),
            "view 2": (3.0, 0.4, "view 2", "white"),
            "student": (5.0, 1.6, "student $f_t$\n(learning)", "white"),
            "teacher": (5.0, 0.4, "teacher $f_τ$\n(frozen)", "0.85"),
            "h": (6.7, 1.6, "map $h$", "white"),
            "a": (8.0, 1.6, "$a^1$", "white"),
            "y": (8.0, 0.4, "$y^2$", "0.85"),
        }
        drawn = {
            name: axis.text(x, y, text, ha="center", va="center", bbox={"boxstyle": "round,pad=0.4", "fc": fill})
            for name, (x, y, text, fill) in boxes.items()
        }
        paths = [("image", "view 1", "student", "h", "a"), ("image", "view 2", "teacher", "y")]
        plain: dict[str, Any] = {"arrowstyle": "-|>", "color": "black"}
        arrows = [(*pair, plain) for path in paths for pair in pairwise(path)]
        arrows.append(("a", "y", {"arrowstyle": "<|-" if index else "-|>", "color": colour, "linewidth": 3}))
        for start, end, style in arrows:
            ends = {"patchA": drawn[start].get_bbox_patch(), "patchB": drawn[end].get_bbox_patch()}
            axis.annotate("", boxes[end][:2], boxes[start][:2], arrowprops=style | ends, zorder=4)
        axis.text(8.35, 1.0, action, color=colour, va="center", weight="bold")
        axis.set(xlim=(0, 10), ylim=(-0.1, 2.1))
        axis.set_axis_off()
    return figure
