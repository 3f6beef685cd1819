"""The tables of how the `retention` preset was chosen, and how each method was tuned at it."""

from collections.abc import Sequence
from dataclasses import replace

from c2asr_lib.config import ANIMALS_FIRST

from .cells import mean_and_deviation
from .result_tables import Candidates, Row, by_values, results_of, sweep_file, winner

_SCREEN = {"evaluate_on": "valid", "valid_per_class": 1000, "width": 16, "epochs": 20}
_OBJECTIVES = {"simsiam": "SimSiam", "barlow": "Barlow Twins", "simclr": "SimCLR"}
TUNED_KEYS = {
    "finetune": ("lr",),
    "multitask": ("lr",),
    "lump": ("mixup_alpha",),
    "cassle": ("distillation_weight",),
    "rehearsal": ("replay_size",),
    "c2asr": ("continuity_weight", "replay_size"),
}


def regimes() -> list[list[str]]:
    heading = ["Candidate", "Finetuning (%)", "Change on old tasks", "Multitask's lead", "Gain from doubling", "Seeds"]
    label_order = Row("Short, SimCLR, in label order", "finetune", _SCREEN | {"objective": "simclr"}, "laptop", (0,))
    lines = [heading, _regime(label_order, lead=[None])]
    for objective, name in _OBJECTIVES.items():
        changes = _SCREEN | {"objective": objective, "task_groups": ANIMALS_FIRST}
        row = Row(f"Short, {name}", "finetune", changes, "laptop", (0,))
        lines.append(_regime(row, _gaps(replace(row, method="multitask"), row)))
    for decay in (0.6, 0.9):
        changes = {"evaluate_on": "valid", "weight_decay": decay}
        row = Row(f"Long, SimCLR, weight decay {decay}", "finetune", changes, "retention", range(3))
        once = replace(row, method="multitask", seeds=(0,))
        doubling = _gaps(replace(once, changes=changes | {"epochs": 80}), once)
        lines.append(_regime(row, _gaps(replace(row, method="multitask"), row), doubling))
    return lines


def _regime(row: Row, lead: Sequence[float | None], doubling: Sequence[float | None] = (None,)) -> list[str]:
    runs = row.results()
    columns = ([run.accuracy for run in runs], [run.backward_transfer for run in runs], lead, doubling)
    return [row.label, *map(mean_and_deviation, columns), str(len(runs))]


def _gaps(more: Row, less: Row) -> list[float]:
    return [(a.accuracy or 0) - (b.accuracy or 0) for a, b in zip(more.results(), less.results(), strict=True)]


def tried() -> dict[str, Candidates]:
    """For each method, the runs of each candidate that the sweep file lists."""
    runs = by_values(results_of(sweep_file("tune-retention-3-methods")), ["method"])
    return {method: by_values(runs[(method,)], keys) for method, keys in TUNED_KEYS.items()}


def candidates() -> list[list[str]]:
    lines = [["Method", "Candidate", "Accuracy on validation images (%)", "Change on old tasks", "Seeds"]]
    for method, runs in tried().items():
        for values, some in sorted(runs.items()):
            name = ", ".join(f"`{key}={value:g}`" for key, value in zip(TUNED_KEYS[method], values, strict=True))
            accuracy = mean_and_deviation([run.accuracy for run in some])
            cells = [f"**{accuracy}**" if values == winner(runs) else accuracy]
            cells += [mean_and_deviation([run.backward_transfer for run in some]), str(len(some))]
            lines.append([f"`{method}`", name, *cells])
    return lines
