"""The rows of the docs' tables. Their runs are in data/results and data/tuning, and their sweeps in data/sweeps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from c2asr_lib import Result
from c2asr_lib.config import Config
from c2asr_lib.store.identity import identity
from c2asr_lib.store.scan import Record, find_records
from c2asr_lib.sweeps.grid import expand
from c2asr_lib.sweeps.sweep_file import Sweep, read_sweep
from c2asr_lib.training.resolve import configure

from . import pacs

ROOT = Path(__file__).resolve().parents[1]
SEEDS = {"lesson": range(10, 15), "laptop": range(10, 13), "retention": range(20, 30), "adapt": range(20, 25)}
Candidates = dict[tuple[Any, ...], list[Result]]  # by the values of the keys that were tuned


@cache
def recorded() -> dict[tuple[str, int], Record]:
    records, _ = find_records(ROOT / "data")
    return {identity(record.config): record for record in records if record.result}


def sweep_file(name: str) -> Sweep:
    sweep = read_sweep(str(ROOT / "data" / "sweeps" / f"{name}.yaml"))
    if sweep.preset == "adapt":
        sweep.set.setdefault("dataset", pacs.stand_in())
    return sweep


def results_of(sweep: Sweep) -> list[Result]:
    return [record.result for record in records_of(run.config for run in expand(sweep)) if record.result]


def records_of(configs: Iterable[Config]) -> list[Record]:
    records = []
    for config in configs:
        if (record := recorded().get(identity(pacs.without_path(config)))) is None:
            raise SystemExit(f"{config.method} at {config.preset} lacks a record. Run its sweep from data/sweeps.")
        records.append(record)
    return records


def by_values(runs: Iterable[Result], keys: Sequence[str]) -> Candidates:
    found: Candidates = {}
    for run in runs:
        found.setdefault(tuple(run.config.flat()[key] for key in keys), []).append(run)
    return found


def mean_accuracy(runs: Iterable[Result]) -> float:
    return fmean(run.accuracy or 0 for run in runs)


def winner(runs: Candidates) -> tuple[Any, ...]:
    return max(runs, key=lambda values: mean_accuracy(runs[values]))


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    changes: dict[str, Any] = field(default_factory=dict)
    preset: str = "lesson"
    seeds: Sequence[int] = ()  # if not the preset's usual ones

    def records(self) -> list[Record]:
        seeds = self.seeds or SEEDS[self.preset]
        return records_of(configure(self.method, self.preset, self.changes | {"seed": seed}) for seed in seeds)

    def results(self) -> list[Result]:
        return [record.result for record in self.records() if record.result]

    def transfer_scores(self) -> list[float]:
        return [score.knn_accuracy for record in self.records() for score in record.evaluations]


def rows(methods: str, preset: str = "lesson", **changes: Any) -> list[Row]:
    return [Row(f"`{method}`", method, changes, preset) for method in methods.split()]


def with_label(note: str, some: list[Row]) -> list[Row]:
    return [replace(row, label=f"{row.label}, {note}") for row in some]


def dualnet_rows(rivals: str, preset: str = "lesson", **changes: Any) -> list[Row]:
    """Its rivals, its control, and DualNet."""
    control = Row("`dualnet`, no slow phase", "dualnet", changes | {"slow_rounds": 0}, preset)
    return [*rows(rivals, preset, **changes), control, *rows("dualnet", preset, **changes)]


def online_rows(rivals: str, setting: str, variants: Sequence[Row] = ()) -> list[Row]:
    return [
        Row("no memory", "er", {"setting": setting, "memory_size": 0}),
        *dualnet_rows(rivals, setting=setting),
        *variants,
        *with_label("augmented", rows(rivals, setting=setting, augment=True)),
        *with_label("many epochs", rows("derpp dualnet", setting=setting, epochs=20, patience=3)),
        *rows("offline", setting=setting),
        *with_label("augmented", rows("offline", setting=setting, augment=True)),
    ]


def scarce_rows(rivals: str, fraction: float, preset: str = "lesson") -> list[Row]:
    return with_label(f"{fraction:.0%} labelled", dualnet_rows(rivals, preset, labelled_fraction=fraction))


def equal_size_rows(setting: str, **tuned_for_er: Any) -> list[Row]:
    """The rivals at the usual width and at DualNet's size, and then DualNet, all on ten seeds."""
    wide = {"setting": setting, "width": 28}
    rivals = rows("er derpp", "laptop", setting=setting)
    rivals += with_label("equal size", rows("er", "laptop", **wide, **tuned_for_er) + rows("derpp", "laptop", **wide))
    return [replace(row, seeds=range(10, 20)) for row in rivals + dualnet_rows("", "laptop", setting=setting)]


def equal_compute_rows(**changes: Any) -> list[Row]:
    """The arms that ran at both rates."""
    return [
        *rows("finetune lump rehearsal c2asr", "retention", **changes),
        Row("`c2asr`, random selection", "c2asr", changes | {"stability_selection": False}, "retention"),
        Row("`c2asr`, no repulsion", "c2asr", changes | {"repulsion": False}, "retention"),
    ]


ON_PACS = sweep_file("adapt-leaderboard").set
STALE = with_label("stale soft labels", rows("dualnet", setting="task_free", stale_soft_labels=True))
TWO_NETWORKS = [
    *with_label("two networks", rows("offline", network="fast_slow")),
    *with_label("two networks, augmented", rows("offline", network="fast_slow", augment=True)),
    *with_label(
        "two networks, augmented, both losses", rows("offline", network="fast_slow", augment=True, self_supervised=True)
    ),
]
TABLES = {
    "headline": [
        *rows("multitask finetune lump rehearsal c2asr", "retention"),
        *with_label("lower rate", rows("finetune lump rehearsal c2asr", "retention", lr=0.003)),
    ],
    "retention": [
        *rows("multitask recalibration cassle", "retention"),
        *equal_compute_rows(),
        *with_label("lower rate", equal_compute_rows(lr=0.003)),
    ],
    "laptop": [
        *rows("finetune lump cassle c2asr multitask", "laptop"),
        Row("`c2asr`, random selection", "c2asr", {"stability_selection": False}, "laptop"),
        Row("`c2asr`, no repulsion", "c2asr", {"repulsion": False}, "laptop"),
        Row("`c2asr`, rehearsal for L_C", "c2asr", {"continuity_weight": 0, "replay_in_ssl": True}, "laptop"),
        Row("`finetune`, bf16", "finetune", {"precision": "bf16"}, "laptop"),
    ],
    "laptop-task-free": equal_size_rows("task_free", lr=0.1),
    "laptop-task-aware": equal_size_rows("task_aware") + scarce_rows("er", 0.1, "laptop"),
    "self-supervised": rows("finetune pnn si der lump cassle rehearsal c2asr multitask"),
    "objectives": [
        row
        for objective, name in {"moco": "MoCo", "byol": "BYOL", "simsiam": "SimSiam"}.items()
        for row in with_label(name, rows("finetune lump cassle rehearsal c2asr", objective=objective))
    ],
    "supervised": rows("finetune pnn si agem gss der multitask", objective="supervised"),
    "task-free": online_rows("er derpp", "task_free", STALE),
    "task-aware": online_rows("er derpp ctn", "task_aware") + TWO_NETWORKS,
    "scarce": scarce_rows("er derpp ctn", 0.1) + scarce_rows("er derpp ctn", 0.25),
    "leaderboard": [
        *rows("finetune pnn si der recalibration rehearsal average lump cassle", objective="simclr"),
        *rows("pfr pnr osiris edsr cromo c2asr multitask", objective="simclr"),
        Row("`finetune`, 70 epochs", "finetune", {"objective": "simclr", "epochs": 70}),
    ],
    "adapt": [
        Row("`finetune`, lower rate", "finetune", ON_PACS | {"lr": 0.00002}, "adapt"),
        *rows("rehearsal average lump cassle pnr c2asr", "adapt", **ON_PACS),
    ],
}
TRANSFER = {
    "Without labels (%)": rows("finetune si der lump cassle c2asr multitask", stop_after=2),
    "With labels (%)": rows("finetune si agem gss der multitask", objective="supervised", stop_after=2),
}
