"""The runs that a figure is given: their names, their groups of seeds, and whether their scores compare."""

from collections.abc import Mapping, Sequence

from ..errors import KitError
from ..store.comparing import protocol_of, scored_tasks, starting_points
from ..store.identity import comparable
from ..store.result import Result

Runs = Sequence[Result] | Mapping[str, Result | Sequence[Result]]  # a dict names each run, or each group of seeds


def named(runs: Runs) -> tuple[list[str], list[Result]]:
    if isinstance(runs, Mapping):
        groups = {name: [group] if isinstance(group, Result) else group for name, group in runs.items()}
        pairs = [(name, result) for name, group in groups.items() for result in group]
    else:
        pairs = [(result.config.method, result) for result in runs]
    if not pairs:
        raise KitError("There are no runs to draw. Give at least one result.")
    for name, result in pairs:
        if result.accuracy is None:
            raise KitError(
                f"The run {name!r} has no accuracy to draw, because it had no labels to score by. Its proxies are in "
                "result.proxy_matrix, and `c2asr report` draws them."
            )
    return [str(name) for name, _ in pairs], [result for _, result in pairs]


def accuracy_label(results: Sequence[Result]) -> str:
    return "kNN accuracy (%)" if all(result.config.scorer == "knn" for result in results) else "accuracy (%)"


def by_name(runs: Runs) -> dict[str, list[Result]]:
    """Runs share a figure only if they were scored alike, and a group only if nothing but the seed differs."""
    groups: dict[str, list[Result]] = {}
    names, results = named(runs)
    protocol, starts = protocol_of(results[0].config), starting_points(results)
    for name, result, start in zip(names, results, starts, strict=True):
        unlike = [key for key, value in protocol_of(result.config).items() if value != protocol[key]]
        unlike = unlike or ["the backbone's code or weights"] * (start != starts[0])
        if unlike := unlike or ["the tasks that they scored"] * (scored_tasks(result) != scored_tasks(results[0])):
            raise KitError(
                f"These runs differ in {', '.join(unlike)}, so their scores do not compare. Plot them apart."
            )
        group = groups.setdefault(name, [])
        if group and comparable(group[0].config) != comparable(result.config):
            raise KitError(f"The {result.config.method} runs differ in more than the seed. Plot them apart.")
        if any(other.config.seed == result.config.seed for other in group):
            raise KitError(f"{name} has seed {result.config.seed} twice, which would shrink its deviation. Keep one.")
        group.append(result)
    return groups
