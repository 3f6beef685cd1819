"""The tables of how each method was tuned at `laptop` and `lesson`. Each search that a sweep file lists gets a line."""

from collections.abc import Iterable, Iterator
from typing import Any

from c2asr_lib import Result
from c2asr_lib.studies.report.groups import name_value
from c2asr_lib.training.resolve import configure

from .cells import mean_and_deviation
from .result_tables import Candidates, by_values, mean_accuracy, records_of, results_of, sweep_file, winner

_APART = ("method", "setting", "objective")


def searches(name: str) -> Iterator[tuple[list[str], Candidates]]:
    """The keys of each grid, with the runs of one method in one setting and under one objective."""
    sweep = sweep_file(name)
    for grid in sweep.grid:
        keys = [key for key in grid if key not in (*_APART, "seed")]
        for runs in by_values(results_of(sweep.model_copy(update={"grid": [grid]})), _APART).values():
            yield keys, by_values(runs, keys)


def candidates(*names: str) -> list[list[str]]:
    lines = [["Method", "Candidates", "Best (%)", "Worst (%)", "Seeds"]]
    for keys, tried in (search for name in names for search in searches(name)):
        best = winner(tried)
        worst = min(tried.values(), key=mean_accuracy)
        text = "; ".join(map(_values, keys, zip(*tried, strict=True), best))
        scores = [mean_and_deviation([run.accuracy for run in runs]) for runs in (tried[best], worst)]
        lines.append([_method(worst[0]), text, scores[0], scores[1] if len(tried) > 1 else "–", str(len(worst))])
    return lines


def beside_defaults(*names: str) -> list[list[str]]:
    """The candidates, with the score of each method's default. An earlier search chose it, so it need not win here."""
    heading, *lines = candidates(*names)
    for line, (keys, tried) in zip(lines, (search for name in names for search in searches(name)), strict=True):
        config = tried[winner(tried)][0].config
        kept = {key: getattr(config, key) for key in ("objective", "setting", "evaluate_on", "stop_after")}
        defaults = [configure(config.method, config.preset, kept | {"seed": seed}) for seed in range(3)]
        accuracies = [record.result.accuracy for record in records_of(defaults) if record.result]
        line[-1:-1] = [", ".join(_name(defaults[0].flat()[key]) for key in keys), mean_and_deviation(accuracies)]
    return [[*heading[:-1], "Default", "Its score (%)", heading[-1]], *lines]


def _name(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else name_value(value)


def _values(key: str, values: Iterable[Any], won: Any) -> str:
    names = {value: _name(value) for value in sorted(values)}
    if len(names) == 1:
        return f"`{key}={names[won]}`"
    return f"`{key}` " + ", ".join(f"**{name}**" if value == won else name for value, name in names.items())


def _method(run: Result) -> str:
    config = run.config
    if config.scorer == "classifier":
        width = f" width {config.width}," if config.preset == "laptop" else ""
        return f"`{config.method}`,{width} {config.setting.replace('_', '-')}"
    return f"`{config.method}`" + {"byol": ", BYOL", "moco": ", MoCo"}.get(config.objective, "")
