"""The runs behind the docs' tables. Running this trains whichever are missing from data/results.

python -m scripts.record_results [TABLE ...] [--data-dir DIR]
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from c2asr_lib import Result, run

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Row:
    label: str
    method: str
    changes: dict[str, Any] = field(default_factory=dict)
    preset: str = "lesson"
    seeds: tuple[int, ...] = (10, 11, 12, 13, 14)

    def folder(self, seed: int) -> Path:
        parts = [value if isinstance(value, str) else f"{key}_{value}" for key, value in self.changes.items()]
        return ROOT / "data" / "results" / self.preset / "-".join([self.method, *parts, str(seed)])

    def results(self) -> list[Result]:
        return [Result.load(self.folder(seed)) for seed in self.seeds]


def rows(methods: str, preset: str = "lesson", seeds: tuple[int, ...] = Row.seeds, **changes: Any) -> list[Row]:
    return [Row(f"`{method}`", method, changes, preset, seeds) for method in methods.split()]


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


TABLES = {
    "headline": rows("finetune c2asr multitask"),
    "self-supervised": rows("finetune pnn si der lump cassle c2asr multitask"),
    "supervised": rows("finetune pnn si agem gss der multitask", objective="supervised"),
    "laptop": rows("finetune c2asr", "laptop", (10, 11, 12)),
    "task-free": online_rows("er derpp", "task_free"),
    "task-aware": online_rows("er derpp ctn", "task_aware"),
    "scarce": scarce_rows(0.1) + scarce_rows(0.25),
    "laptop-task-free": rows("er dualnet", "laptop", (10,), setting="task_free"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}; default: all")
    parser.add_argument("--data-dir", metavar="DIR", help="where CIFAR-10 is; default: download it")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(TABLES):
        parser.error(f"unknown table {min(unknown)}; choose from {', '.join(TABLES)}")
    torch.set_num_threads(1)  # identical bits need the same number
    for row in (row for name in args.tables or TABLES for row in TABLES[name]):
        for seed in row.seeds:
            data_dir = None if row.preset == "lesson" else args.data_dir
            run(row.method, row.preset, out=row.folder(seed), data_dir=data_dir, seed=seed, **row.changes)


if __name__ == "__main__":
    main()
