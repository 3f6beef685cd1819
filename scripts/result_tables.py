"""The rows of the docs' tables. Their runs are in data/results, and the sweeps that make them in data/sweeps."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from c2asr_lib import Result
from c2asr_lib.configure import configure
from c2asr_lib.records import find_records
from c2asr_lib.tables import identity

ROOT = Path(__file__).resolve().parents[1]
SEEDS = {"lesson": range(10, 15), "laptop": range(10, 13)}


@cache
def recorded() -> dict[tuple[str, int], Result]:
    records, _ = find_records(ROOT / "data" / "results")
    return {identity(record.config): record.result for record in records if record.result}


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    changes: dict[str, Any] = field(default_factory=dict)
    preset: str = "lesson"

    def results(self) -> list[Result]:
        configs = (configure(self.method, self.preset, self.changes | {"seed": seed}) for seed in SEEDS[self.preset])
        keys = [identity(config) for config in configs]
        if any(key not in recorded() for key in keys):
            raise SystemExit(f"{self.label} at {self.preset} lacks a record. Run its sweep from data/sweeps.")
        return [recorded()[key] for key in keys]


def rows(methods: str, preset: str = "lesson", **changes: Any) -> list[Row]:
    return [Row(f"`{method}`", method, changes, preset) for method in methods.split()]


def online_rows(rivals: str, setting: str) -> list[Row]:
    return [
        Row("no memory", "er", {"setting": setting, "memory_size": 0}),
        *rows(rivals, setting=setting),
        Row("`dualnet`, no slow phase", "dualnet", {"setting": setting, "slow_rounds": 0}),
        *rows("dualnet offline", setting=setting),
    ]


def scarce_rows(fraction: float) -> list[Row]:
    changes, share = {"labelled_fraction": fraction}, f"{fraction:.0%} labelled"
    return [
        Row(f"`er`, {share}", "er", changes),
        Row(f"`dualnet`, no slow phase, {share}", "dualnet", changes | {"slow_rounds": 0}),
        Row(f"`dualnet`, {share}", "dualnet", changes),
    ]


HEADLINE = rows("finetune lump cassle c2asr multitask", "laptop")
TABLES = {
    "headline": HEADLINE,
    "laptop": [
        *HEADLINE,
        Row("`c2asr`, random selection", "c2asr", {"stability_selection": False}, "laptop"),
        Row("`c2asr`, no repulsion", "c2asr", {"repulsion": False}, "laptop"),
        Row("`c2asr`, rehearsal for L_C", "c2asr", {"continuity_weight": 0, "replay_in_ssl": True}, "laptop"),
    ],
    "self-supervised": rows("finetune pnn si der lump cassle c2asr multitask"),
    "supervised": rows("finetune pnn si agem gss der multitask", objective="supervised"),
    "task-free": online_rows("er derpp", "task_free"),
    "task-aware": online_rows("er derpp ctn", "task_aware"),
    "scarce": scarce_rows(0.1) + scarce_rows(0.25),
}
