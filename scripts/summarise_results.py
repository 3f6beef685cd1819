"""Remake figures/overview.png and the tables in README.md and docs/results.md from the runs in data/results.

python -m scripts.summarise_results
"""

import re
from collections.abc import Sequence

from c2asr_lib import claims, plots
from c2asr_lib.files import write_atomically
from c2asr_lib.report.content import measure
from c2asr_lib.results import CONTROLS

from .result_tables import ROOT, TABLES

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
COLUMNS = {
    "knn": {"accuracy": "Accuracy (%)", "forgetting": "Forgetting (points)", "all_class_accuracy": "All classes (%)"},
    "classifier": {"accuracy": "ACC (%)", "fm": "FM (points)", "learning_accuracy": "LA (%)"},
}


def mean_and_deviation(values: Sequence[float | None]) -> str:
    if (measured := measure(values)) is None:
        return "–"
    text = f"{measured.mean:.1f}" + ("" if measured.deviation is None else f" ± {measured.deviation:.1f}")
    return text.replace("-", "−")


def table(name: str) -> str:
    first = TABLES[name][0].results()
    scorer = first[0].config.scorer
    lines = [["Measured", *COLUMNS[scorer].values(), "Seeds"], ["---"] * 5]
    for row in TABLES[name]:
        runs = row.results()
        cells = [mean_and_deviation([getattr(run, metric) for run in runs]) for metric in COLUMNS[scorer]]
        lines.append(
            [row.label + (", collapsed" if any(run.collapsed for run in runs) else ""), *cells, str(len(runs))]
        )
    for key, label in CONTROLS.items():
        within = mean_and_deviation([run.baselines[key] for run in first])
        pooled = mean_and_deviation([run.all_class_baselines[key] for run in first])
        cells = [label, within, "–", pooled] if scorer == "knn" else [f"kNN, {label}", within, "–", "–"]
        lines.append([*cells, str(len(first))])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def with_current_tables(page: str) -> str:
    """Each table follows a line `<!-- table: NAME -->`."""
    return re.sub(r"(<!-- table: ([\w-]+) -->\n)(\|.*\n)*", lambda match: match[1] + table(match[2]), page)


def main() -> None:
    for path in PAGES:
        write_atomically(path, with_current_tables(path.read_text(encoding="utf-8")))
    found = claims.judge().about("main", "ablation")
    figure = plots.intervals(found.differences(), "gap in favour of the claim (points)", found.quoted())
    figure.savefig(ROOT / "figures" / "overview.png", dpi=120)


if __name__ == "__main__":
    main()
