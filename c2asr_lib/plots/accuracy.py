"""Figures of finished runs."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import unknown
from ..store.result import Result, show
from .runs import Runs, accuracy_label, by_name, named
from .style import legend_below, literal, panels, series
from .text import widest

_LONGEST_NAME = 18  # of a task, in characters
_MOST_NAMES = 10  # along one axis


def accuracy_maps(results: Runs) -> Figure:
    """Each run's accuracy matrix, on one colour scale."""
    import seaborn as sns  # slow to import, with pandas

    names, results = named(results)
    matrices = [np.array(result.accuracy_matrix, dtype=float) for result in results]
    low, high = min(map(np.nanmin, matrices)), max(map(np.nanmax, matrices))
    size = (4.9, 4.2) if any(map(_has_names, results)) else (4.2, 3.6)
    figure, axes = panels(len(results), size, columns=2 if len(results) == 4 else 3)
    figure.set_layout_engine("constrained", hspace=0.08)
    for axis, name, result, matrix in zip(axes, names, results, matrices, strict=True):
        tasks = _task_labels(result)
        sns.heatmap(
            matrix,
            ax=axis,
            vmin=low,
            vmax=high,
            cmap="viridis",
            annot=len(tasks) <= 8,
            fmt=".1f",
            cbar=False,
            square=True,
            linewidths=1,
            xticklabels=False,  # seaborn would measure the names before they have a font that can draw them
            yticklabels=False,
        )
        axis.set_xticks(np.arange(len(tasks)) + 0.5, tasks)
        axis.set_yticks(np.arange(len(matrix)) + 0.5, tasks if len(matrix) == len(tasks) else ["all"])
        summary = f"accuracy {show(result.accuracy)}, forgetting {show(result.forgetting)}"
        if result.config.scorer == "classifier":
            summary = f"ACC {show(result.accuracy)}, FM {show(result.fm)}"
        axis.set(xlabel="task scored", ylabel="after training on task")
        axis.set_title(f"{literal(name, 96, width=32)}\n{summary}")
        axis.tick_params(length=0, rotation=0)
        if _has_names(result):
            _slant_names(axis, range(len(tasks)), tasks, shift=0.5)
        for stage, task in np.argwhere(np.isnan(matrix)):
            if task <= stage or len(matrix) == 1:  # learned, but without a score
                axis.text(task + 0.5, stage + 0.5, "–", ha="center", va="center", color="0.4")
    figure.colorbar(axes[0].collections[0], ax=axes, label=accuracy_label(results))
    return figure


def task_curves(results: Runs) -> Figure:
    """One panel per task with scores: its accuracy as training moves on. Several seeds show as mean ± deviation."""
    groups, (_, results) = by_name(results), named(results)
    first, names = results[0], _task_labels(results[0])
    tasks = len(names)
    scored = [t for t in range(tasks) if any(row[t] is not None for run in results for row in run.accuracy_matrix)]
    size = (2.7 if _has_names(first) or len(scored) < 4 else 2.1, 4.2 if _has_names(first) else 3.2)
    figure, axes = panels(len(scored), size, columns=5, sharex=True, sharey=True)
    for task, axis in zip(scored, axes, strict=True):
        for index, (name, group) in enumerate(groups.items()):
            scores = np.array([run.accuracy_matrix for run in group], dtype=float)[:, :, task]
            style, label = series(index), _with_count(name, group)
            if scores.shape[1] < tasks:
                axis.axhline(scores.mean(), label=label, color=style["color"], linestyle=style["linestyle"])
            else:
                deviation = scores.std(axis=0, ddof=1) if len(group) > 1 else None
                axis.errorbar(range(1, tasks + 1), scores.mean(axis=0), deviation, label=label, capsize=2, **style)
        starts = [
            run.task_baselines["pretrained"][task] for run in results if run.gain is not None and run.config.pretrained
        ]
        if known := [score for score in starts if score is not None]:
            axis.axhline(fmean(known), label="pretrained encoder", color="0.4", linestyle=":")
        axis.set(title=f"task {task + 1}", xlabel="after training on task", xlim=(0.6, tasks + 0.4))
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        if _has_names(first):
            axis.set_title(names[task])
            _slant_names(axis, range(1, tasks + 1), names)
    axes[0].set_ylabel(accuracy_label(results))
    entries = max((axis.get_legend_handles_labels() for axis in axes), key=lambda entries: len(entries[0]))
    columns = 4 if len(scored) == tasks else min(4, len(scored))
    legend_below(figure, *entries, columns=columns)
    return figure


def comparison(results: Runs) -> Figure:
    """Methods beside the two controls, in their paper's metrics. Several seeds show as mean ± deviation."""
    groups, (_, results) = by_name(results), named(results)
    trials = {run.config.seed: run for run in reversed(results)}.values()  # the first method's, as in the table
    by_features = results[0].config.scorer != "classifier"
    if by_features:
        within = "within a task" if results[0].config.setting == "task_aware" else "with the task unknown"
        shown = {
            "accuracy": f"accuracy {within} (%)",
            "all_class_accuracy": "accuracy over all classes (%)",
            "forgetting": "forgetting (points; lower is better)",
        }
    else:
        shown = {
            "accuracy": "ACC: accuracy at the end (%)",
            "fm": "FM: forgetting (points; lower is better)",
            "learning_accuracy": "LA: accuracy when just learned (%)",
        }
    labels = {key: label if by_features else f"kNN, {label}" for key, label in results[0].controls.items()}
    names = [*(_with_count(name, group) for name, group in groups.items()), *labels.values()]
    figure, axes = panels(3, (3.6 + max(0, widest(names) - 2.4) / 3, 1.2 + 0.38 * len(names)), sharey=True)
    for axis, (metric, label) in zip(axes, shown.items(), strict=True):
        rows = [[getattr(run, metric) for run in group] for group in groups.values()]
        if control := {"accuracy": "baselines", "all_class_accuracy": "all_class_baselines"}.get(metric):
            rows += [[getattr(run, control)[key] for run in trials] for key in labels]
        _dots(axis, rows, len(groups), label)
        if not axis.has_data() and None in results[0].accuracy_matrix[-1]:
            axis.text(0.5, 0.5, "undefined: no earlier\ntask has a score", ha="center", transform=axis.transAxes)
            axis.set_xticks([])
    if by_features:
        axes[2].set_xlim(left=-0.07 * axes[2].get_xlim()[1])  # from zero, with room for a dot on it
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.5, -0.8)
    return figure


def curves(result: Result, plotted: Mapping[str, Mapping[str, str]]) -> Figure:
    """Recorded values over training. `plotted` maps each panel's y label to {history key: legend entry}."""
    recorded = {key for epoch in result.history for key in epoch}
    height = 3.2 + 0.7 * widest(_task_labels(result)) * _has_names(result)
    width = 7 if len(plotted) == 1 else 3 if len(plotted) > 2 and not _has_names(result) else 4.4
    figure, axes = panels(len(plotted), (width, height), sharex=True)
    stages = np.array([epoch["stage"] for epoch in result.history])
    epochs = np.arange(1, len(stages) + 1)
    for axis, (label, lines) in zip(axes, plotted.items(), strict=True):
        for index, (key, name) in enumerate(lines.items()):
            if key not in recorded:
                raise unknown("history key", key, recorded)
            values = np.array([epoch.get(key, np.nan) for epoch in result.history])
            for stage in np.unique(stages):
                rows = stages == stage
                legend = literal(name, width=44) if stage == stages[0] else None
                axis.plot(epochs[rows], values[rows], label=legend, markersize=3, **series(index))
        for boundary in epochs[:-1][np.diff(stages) > 0]:
            axis.axvline(boundary + 0.5, color="0.8", linewidth=1, zorder=0)
        axis.set(xlabel="epoch (grey line: new task)" if stages[-1] else "epoch", ylabel=literal(label))
        axis.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        if _has_names(result) and stages[-1]:
            middles = [epochs[stages == stage].mean() for stage in np.unique(stages)]
            below = axis.secondary_xaxis(-0.12, xlabel=axis.get_xlabel())
            below.spines["bottom"].set_visible(False)
            below.tick_params(length=0)
            _slant_names(below, middles, _task_labels(result))
            axis.set_xlabel("")
        axis.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return figure


def _task_labels(result: Result) -> list[str]:
    names = result.task_names if _has_names(result) else range(1, len(result.accuracy_matrix[-1]) + 1)
    return [literal(name, _LONGEST_NAME) for name in names]


def _has_names(result: Result) -> bool:
    return any(name != str(number) for number, name in enumerate(result.task_names, start=1))


def _slant_names(axis: Any, places: Sequence[float], names: Sequence[str], shift: float = 0) -> None:
    """Of many tasks, only every so many are named."""
    step = math.ceil(len(names) / _MOST_NAMES)
    ticks = [place + shift for place in places[::step]]
    axis.set_xticks(ticks, names[::step], rotation=40, ha="right", rotation_mode="anchor")


def _with_count(name: str, group: Sequence[Result]) -> str:
    return literal(f"{name} (n={len(group)})" if len(group) > 1 else name, 88, width=48)


def _dots(axis: Axes, rows: Sequence[Sequence[float | None]], methods: int, label: str) -> None:
    for index, values in enumerate(rows):
        if defined := [value for value in values if value is not None]:
            style = series(index) if index < methods else {"color": "0.4", "marker": "x"}
            mean, deviation = fmean(defined), stdev(defined) if len(defined) > 1 else None
            axis.errorbar(mean, index, xerr=deviation, capsize=3, **style | {"linestyle": ""})
            axis.annotate(show(mean), (mean, index), (0, 6), textcoords="offset points", ha="center", fontsize=9)
    axis.set_xlabel(label)
    axis.margins(x=0.15)
    axis.grid(axis="y", color="0.92")
