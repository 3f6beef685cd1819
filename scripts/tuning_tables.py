"""The tables of how each method was tuned at `laptop` and `lesson`. Each search that a sweep file lists gets a line."""

from collections.abc import Iterable, Iterator
from typing import Any

from c2asr_lib import Result
from c2asr_lib.studies.report.groups import name_value

from .cells import mean_and_deviation
from .result_tables import Candidates, Row, by_values, mean_accuracy, results_of, sweep_file, winner

_APART = ("method", "setting", "objective")


def searches(name: str) -> Iterator[tuple[list[str], Candidates]]:
    """The keys of each grid, with the runs of one method in one setting and under one objective."""
    sweep = sweep_file(name)
    for grid in sweep.grid:
        keys = [key for key in grid if key not in (*_APART, "seed")]
        for runs in by_values(results_of(sweep.model_copy(update={"grid": [grid]})), _APART).values():
            yield keys, by_values(runs, keys)


def candidates(*names: str, with_defaults: bool = False) -> list[list[str]]:
    """with_defaults: also score each default, which need not win if an earlier search chose it."""
    lines = [["Method", "Candidates", "Best (%)", "Worst (%)", *["Default", "Its score (%)"] * with_defaults, "Seeds"]]
    for keys, tried in (search for name in names for search in searches(name)):
        best = winner(tried)
        worst = min(tried.values(), key=mean_accuracy)
        text = "; ".join(map(_values, keys, zip(*tried, strict=True), best))
        scores = [mean_and_deviation([run.accuracy for run in runs]) for runs in (tried[best], worst)]
        cells = [scores[0], scores[1] if len(tried) > 1 else "–", *(_default(keys, worst) if with_defaults else [])]
        lines.append([_method(worst[0]), text, *cells, str(len(worst))])
    return lines


def _default(keys: list[str], like: list[Result]) -> list[str]:
    """Its values of these keys, and its score on the same trials."""
    config = like[0].config
    kept = {key: getattr(config, key) for key in ("objective", "setting", "evaluate_on", "stop_after")}
    runs = Row("", config.method, kept, config.preset, [run.config.seed for run in like]).results()
    values = ", ".join(_name(runs[0].config.flat()[key]) for key in keys)
    return [values, mean_and_deviation([run.accuracy for run in runs])]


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
