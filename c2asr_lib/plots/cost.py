"""The figure of accuracy against compute."""

from statistics import fmean, stdev

import numpy as np
from matplotlib.figure import Figure

from ..errors import KitError
from ..store.identity import comparable
from ..store.result import Result, show
from .runs import Runs, accuracy_label, by_name
from .style import legend_below, literal, panels, series

_KINDS = ("stores no images", "stores images", "trains on all tasks at once")
_BENDS = sorted(np.linspace(-0.2, 0.2, 41), key=abs)
_CLEARANCE = 7  # in points, from a line to the centre of a marker


def leaderboard(results: Runs) -> Figure:
    """Mean accuracy against the images passed backward. A line leads from each point to its place in the ranking."""
    groups = by_name(results)
    points = {name: (_thousands_backward(name, group), fmean(_accuracies(group))) for name, group in groups.items()}
    ranked = sorted(groups, key=lambda name: -points[name][1])
    figure, (axis,) = panels(1, (8.5, max(3.5, 1.3 + 0.27 * len(ranked))))
    labels = []
    for place, name in enumerate(ranked):
        kind, accuracies = _kind(groups[name][0]), _accuracies(groups[name])
        axis.plot(*points[name], label=_KINDS[kind], markersize=7, **series(kind))[0].set_linestyle("")
        deviation = f" ± {show(stdev(accuracies))}" if len(accuracies) > 1 else ""
        label = axis.annotate(
            f"{show(points[name][1])}{deviation}   {literal(name, 40)}",
            points[name],
            (1.12, 1 - (place + 0.5) / len(ranked)),
            textcoords="axes fraction",
            va="center",
            arrowprops={"arrowstyle": "-", "color": "0.75", "linewidth": 0.7, "relpos": (0, 0.5)},
            zorder=1,
        )
        labels.append(label)
    runs = [run for group in groups.values() for run in group]
    axis.set(xlabel="compute (thousands of images passed backward)", ylabel=accuracy_label(runs))
    entries = dict(sorted(zip(*axis.get_legend_handles_labels()[::-1], strict=True), key=lambda entry: entry[0]))
    legend_below(figure, list(entries.values()), list(entries), columns=3)
    figure.draw_without_rendering()  # the layout decides which markers lie in a line's way
    markers = axis.transData.transform([label.xy for label in labels]) @ (1, 1j) * 72 / figure.dpi
    places = axis.transAxes.transform([label.xyann for label in labels]) @ (1, 1j) * 72 / figure.dpi
    for label, start, end in zip(labels, places, markers, strict=True):
        assert label.arrow_patch
        label.arrow_patch.set_connectionstyle("arc3", rad=_least_bend(start, end, markers))
    return figure


def _least_bend(start: complex, end: complex, markers: np.ndarray) -> float:
    """The slightest arc that clears every other marker, or else the one with most room. Each place is x + iy."""
    others, along = markers[abs(markers - end) > _CLEARANCE, None], np.linspace(0, 1, 200)

    def clearance(bend: float) -> float:
        arc = start + (end - start) * (along - 2j * bend * along * (1 - along))
        return float(abs(arc - others).min(initial=_CLEARANCE))

    return float(max(_BENDS, key=clearance))


def _kind(run: Result) -> int:
    """Its place in `_KINDS`."""
    has_one_stage_for_all = len(run.accuracy_matrix) < len(run.accuracy_matrix[0])
    return 2 if has_one_stage_for_all else int(bool(comparable(run.config).get("memory_size")))


def _accuracies(group: list[Result]) -> list[float]:
    return [run.accuracy or 0 for run in group]  # `by_name` has refused any run without one


def _thousands_backward(name: str, group: list[Result]) -> float:
    counts = [run.total_images_backward for run in group]
    if None in counts:
        raise KitError(
            f"The run {name!r} has no count of the images that it passed backward, because an earlier release made it "
            "or it has a network of its own. Leave it out, or draw it with plots.comparison."
        )
    return fmean(count or 0 for count in counts) / 1000
