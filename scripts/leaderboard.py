"""The leaderboard's table: each method's scores, beside what it costs in compute and in memory."""

from itertools import chain
from statistics import fmean, median

from c2asr_lib import Result
from c2asr_lib.data import load_stream
from c2asr_lib.methods import find_method
from c2asr_lib.store.identity import comparable
from c2asr_lib.training.loop import build_learner

from .cells import mean_and_deviation
from .result_tables import LEADERBOARD, mean_accuracy

_SCORES = {"accuracy": "Accuracy (%)", "forgetting": "Forgetting (points)", "all_class_accuracy": "All classes (%)"}
_COSTS = ("Images backward (thousands)", "Time (s)", "Stored images", "Networks (MB)")


def ranked() -> dict[str, list[Result]]:
    return dict(sorted(((row.label, row.results()) for row in LEADERBOARD), key=lambda row: -mean_accuracy(row[1])))


def megabytes_held(run: Result) -> float:
    """Of every weight and buffer during the last task. The memory of images is empty, since nothing trains here."""
    learner = build_learner(find_method(run.config.method), run.config, load_stream(run.config, None).spec)
    for t in range(len(run.updates)):
        learner.begin_task(t)
    return sum(tensor.nbytes for tensor in chain(learner.parameters(), learner.buffers())) / 1e6


def costs(runs: list[Result]) -> list[str]:
    backward = fmean(run.total_images_backward or 0 for run in runs) / 1000
    seconds = median(run.train_seconds for run in runs)
    stored = comparable(runs[0].config).get("memory_size", 0)
    return [f"{backward:.0f}", f"{seconds:.0f}", str(stored), f"{megabytes_held(runs[0]):.2f}"]


def table() -> list[list[str]]:
    lines = [["Measured", *_SCORES.values(), *_COSTS, "Seeds"]]
    for label, runs in ranked().items():
        scores = [mean_and_deviation([getattr(run, metric) for run in runs]) for metric in _SCORES]
        lines.append([label, *scores, *costs(runs), str(len(runs))])
    for key, label in runs[0].controls.items():  # which every method's runs share
        within = mean_and_deviation([run.baselines[key] for run in runs])
        pooled = mean_and_deviation([run.all_class_baselines[key] for run in runs])
        lines.append([label, within, "–", pooled, *"–" * len(_COSTS), str(len(runs))])
    return lines
