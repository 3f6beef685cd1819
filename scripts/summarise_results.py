"""Remake the figures and the tables in README.md and docs/results.md from the recorded runs.

python -m scripts.summarise_results
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from c2asr_lib import Learner, claims, plots
from c2asr_lib.data import Task, load_stream
from c2asr_lib.evaluation.scorers import Scores, controls
from c2asr_lib.store.result import CONTROLS
from c2asr_lib.store.scan import Record
from c2asr_lib.studies.transfer import read_target
from c2asr_lib.support.files import write_atomically
from c2asr_lib.training.loop import build_learner

from . import leaderboard, retention_tuning, tuning_tables
from .cells import mean_and_deviation
from .result_tables import ROOT, TABLES, TRANSFER, Row, by_values, results_of, sweep_file

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
COLUMNS = {
    "knn": {"accuracy": "Accuracy (%)", "forgetting": "Forgetting (points)", "all_class_accuracy": "All classes (%)"},
    "classifier": {"accuracy": "ACC (%)", "fm": "FM (points)", "learning_accuracy": "LA (%)"},
}


def scores(rows: list[Row]) -> list[list[str]]:
    first = rows[0].results()
    scorer = first[0].config.scorer
    lines = [["Measured", *COLUMNS[scorer].values(), "Seeds"]]
    for row in rows:
        runs = row.results()
        cells = [mean_and_deviation([getattr(run, metric) for run in runs]) for metric in COLUMNS[scorer]]
        lines.append(
            [row.label + (", collapsed" if any(run.collapsed for run in runs) else ""), *cells, str(len(runs))]
        )
    for key, label in first[0].controls.items():
        within = mean_and_deviation([run.baselines[key] for run in first])
        pooled = mean_and_deviation([run.all_class_baselines[key] for run in first])
        cells = [label, within, "–", pooled] if scorer == "knn" else [f"kNN, {label}", within, "–", "–"]
        lines.append([*cells, str(len(first))])
    return lines


def scores_with(rows: list[Row], columns: Sequence[str], cells: Callable[[Row], list[str]]) -> list[list[str]]:
    """The usual scores, and before the count of seeds, further columns."""
    heading, *lines = scores(rows)
    for line, row in zip_longest(lines, rows):  # the controls have no row
        line[-1:-1] = cells(row) if row else ["–"] * len(columns)
    return [[*heading[:-1], *columns, heading[-1]], *lines]


def at_equal_compute() -> list[list[str]]:
    return scores_with(TABLES["retention"], ["MNIST (%)"], lambda row: [mean_and_deviation(row.transfer_scores())])


def with_costs(table: str) -> list[list[str]]:
    return scores_with(leaderboard.ranked(table), leaderboard.COSTS, lambda row: leaderboard.costs(row.results()))


def transfer_controls(record: Record) -> dict[str, Scores]:
    """An evaluation stores no controls, and these need no training."""
    config, (evaluation,) = record.config, record.evaluations
    train, test, _ = read_target(evaluation.protocol.target, config, None)
    untrained = build_learner(Learner, config, load_stream(config, None).spec)
    return controls(untrained, [Task(tuple(train.labels.unique().tolist()), train, test)])


def transfer() -> list[list[str]]:
    """A line for each method, and a column for each kind of training."""
    cells: dict[str, dict[str, str]] = defaultdict(lambda: dict.fromkeys(TRANSFER, "–"))
    for column, rows in TRANSFER.items():
        for row in rows:
            accuracies = row.transfer_scores()
            cells[row.label] |= {column: mean_and_deviation(accuracies), "Seeds": str(len(accuracies))}
    trials = [transfer_controls(record) for record in next(iter(TRANSFER.values()))[0].records()]
    for key in trials[0]:
        score = mean_and_deviation([trial[key].all_classes for trial in trials])
        cells[CONTROLS[key]] |= {next(iter(TRANSFER)): score, "Seeds": str(len(trials))}
    return [["Measured", *TRANSFER, "Seeds"], *([label, *line.values()] for label, line in cells.items())]


def by_domain() -> list[list[str]]:
    rows = leaderboard.ranked("adapt")
    first = rows[0].results()[0]
    lines = [["Measured", *(f"`{name}`" for name in first.task_names)]]
    for row in rows:
        columns = zip(*(run.accuracy_matrix[-1] for run in row.results()), strict=True)
        lines.append([row.label, *map(mean_and_deviation, columns)])
    for key, label in first.controls.items():  # which no seed changes
        lines.append([label, *(mean_and_deviation([score]) for score in first.task_baselines[key])])
    return lines


def frozen_encoders() -> list[list[str]]:
    columns = {
        "p_same": "“Same”, for one image",
        "p_same_of_different_images": "“Same”, for two images",
        "rho_centrality": "ρ, centrality",
        "rho_contrast": "ρ, contrast",
        "rho_plain_border": "ρ, plain border",
    }
    lines = [["Measured", "kNN (%)", *columns.values(), "Seeds"]]
    for (backbone,), runs in by_values(results_of(sweep_file("figure-1")), ["backbone"]).items():
        cells = [mean_and_deviation([run.diagnostics[0][key] for run in runs], digits=2) for key in columns]
        lines.append([f"`{backbone}`", mean_and_deviation([runs[0].accuracy]), *cells, str(len(runs))])
    return lines


def table(name: str) -> str:
    beside_defaults = partial(tuning_tables.candidates, with_defaults=True)
    special: dict[str, Callable[[], list[list[str]]]] = {
        "transfer": transfer,
        "adapt": partial(with_costs, "adapt"),
        "adapt-domains": by_domain,
        "adapt-candidates": partial(tuning_tables.candidates, "tune-adapt"),
        "frozen": frozen_encoders,
        "c2asr-candidates": partial(tuning_tables.candidates, "tune-c2asr"),
        "c2asr-alternatives": partial(tuning_tables.candidates, "tune-c2asr-alternatives"),
        "dualnet-candidates": partial(tuning_tables.candidates, "tune-dualnet", "tune-dualnet-equal-size"),
        "dualnet-alternatives": partial(tuning_tables.candidates, "tune-dualnet-alternatives"),
        "leaderboard": partial(with_costs, "leaderboard"),
        "leaderboard-candidates": partial(
            tuning_tables.candidates, "tune-leaderboard-1-rate", "tune-leaderboard-2-weights"
        ),
        "lesson-candidates": partial(beside_defaults, "tune-lesson-1-barlow", "tune-lesson-4-rates"),
        "lesson-labelled-candidates": partial(beside_defaults, "tune-lesson-2-labels"),
        "lesson-online-candidates": partial(beside_defaults, "tune-lesson-3-online"),
        "retention": at_equal_compute,
        "retention-regimes": retention_tuning.regimes,
        "retention-candidates": retention_tuning.candidates,
    }
    heading, *lines = special[name]() if name in special else scores(TABLES[name])
    return "".join(f"| {' | '.join(line)} |\n" for line in [heading, ["---"] * len(heading), *lines])


def with_current_tables(page: str) -> str:
    """Each table follows a line `<!-- table: NAME -->`."""
    return re.sub(r"(<!-- table: ([\w-]+) -->\n)(\|.*\n)*", lambda match: match[1] + table(match[2]), page)


def main() -> None:
    for path in PAGES:
        write_atomically(path, with_current_tables(path.read_text(encoding="utf-8")))
    found = claims.judge().about("lower_rate")
    label = "gap in accuracy, in favour of the claim (points)"
    figure = plots.intervals(found.differences(), label, found.quoted(), found.comparisons())
    figure.savefig(ROOT / "figures" / "overview.png", dpi=120)
    runs = {row.label.replace("`", ""): row.results() for row in leaderboard.ranked("leaderboard")}
    plots.leaderboard(runs).savefig(ROOT / "figures" / "leaderboard.png", dpi=120)


if __name__ == "__main__":
    main()
