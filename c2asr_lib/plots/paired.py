"""The figure of paired differences."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from matplotlib.figure import Figure

from ..evaluation.intervals import corrected_interval
from .style import literal, panels, series


def intervals(
    differences: Mapping[str, Sequence[float]],
    xlabel: str,
    quoted: Mapping[str, float] | None = None,
    comparisons: Mapping[str, int] | None = None,
) -> Figure:
    """A row for each name: its difference on each seed, their mean with its 95% interval, and any quoted figure.

    comparisons: for each name, the number of tests that its interval is corrected for.
    """
    label = "mean and corrected interval" if comparisons else "mean and 95% interval"
    figure, (axis,) = panels(1, (7, 1.4 + 0.45 * max(2, len(differences))))
    axis.axvline(0, color="0.3", linewidth=1)
    ours, theirs = series(0)["color"], series(1)["color"]
    for row, (name, values) in enumerate(differences.items()):
        tests = (comparisons or {}).get(name, 1)
        margin = corrected_interval(values, [0] * len(values), tests)[1] - fmean(values) if len(values) > 1 else None
        axis.errorbar(fmean(values), row, xerr=margin, fmt="o", color=ours, capsize=3, label=label)
        axis.plot(values, [row + 0.25] * len(values), "|", color="0.3", markersize=6, label="one seed")
        if quoted and name in quoted:
            axis.plot(quoted[name], row - 0.25, "D", color=theirs, fillstyle="none", label="quoted from the paper")
    axis.set_yticks(range(len(differences)), [literal(name, 70, width=30) for name in differences])
    axis.set(xlabel=literal(xlabel), ylim=(max(1, len(differences)) - 0.4, -0.6))
    axis.grid(axis="y", color="0.92")
    handles, labels = axis.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False)
    else:
        axis.set(title="No records", xticks=[])
    return figure
