"""Remake figures/overview.png and the tables in README.md and docs/results.md from the runs in data/results."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from c2asr_lib import Result, plots
from c2asr_lib.files import write_atomically
from c2asr_lib.results import CONTROLS

ROOT = Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
METHODS = ("finetune", "c2asr", "multitask")


def recorded(preset: str, method: str) -> list[Result]:
    return [Result.load(folder) for folder in sorted((ROOT / "data" / "results" / preset).glob(f"{method}-*"))]


def spread(values: Sequence[float | None]) -> str:
    defined = [value for value in values if value is not None]
    return f"{fmean(defined):.1f} ± {stdev(defined):.1f}" if defined else "–"


def table(preset: str) -> str:
    rows = [["Measured", "Accuracy (%)", "Forgetting (points)", "All classes (%)", "Seeds"], ["---"] * 5]
    for method in METHODS:
        if runs := recorded(preset, method):
            columns = zip(*((run.accuracy, run.forgetting, run.all_class_accuracy) for run in runs), strict=True)
            rows.append([f"`{method}`", *map(spread, columns), str(len(runs))])
    runs = recorded(preset, "finetune")
    for key, label in CONTROLS.items():
        within, pooled = [run.baselines[key] for run in runs], [run.all_class_baselines[key] for run in runs]
        rows.append([label, spread(within), "–", spread(pooled), str(len(runs))])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def with_current_tables(page: str) -> str:
    """Each table follows a line `<!-- table: PRESET -->`."""
    return re.sub(r"(<!-- table: (\w+) -->\n)(\|.*\n)*", lambda match: match[1] + table(match[2]), page)


def main() -> None:
    for path in PAGES:
        write_atomically(path, with_current_tables(path.read_text(encoding="utf-8")))
    figure = plots.task_curves([run for method in METHODS for run in recorded("lesson", method)])
    subjects = ("digits 0–4", "digits 5–9", "five garments", "five more garments")
    for axis, subject in zip(figure.axes, subjects, strict=True):
        axis.set_title(f"{axis.get_title()}: {subject}")
    figure.savefig(ROOT / "figures" / "overview.png", dpi=120)


if __name__ == "__main__":
    main()
