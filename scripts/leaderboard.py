"""A leaderboard's order, and what each method costs in compute and in memory."""

from itertools import chain
from statistics import fmean, median

from c2asr_lib import Result
from c2asr_lib.data import Spec
from c2asr_lib.methods import find_method
from c2asr_lib.store.identity import comparable
from c2asr_lib.training.loop import build_learner

from .result_tables import TABLES, Row, mean_accuracy

COSTS = ("Images backward (thousands)", "Time (s)", "Stored images", "Networks (MB)")


def ranked(table: str) -> list[Row]:
    return sorted(TABLES[table], key=lambda row: -mean_accuracy(row.results()))


def megabytes_held(run: Result) -> float:
    """Of every weight and buffer during the last task. The memory of images is empty, since nothing trains here."""
    config = run.config.model_copy(update={"pretrained": False})  # the same sizes, and no download
    shape, tasks = tuple(run.image_shape or ()), ((),) * len(run.updates)
    spec = Spec(shape, (), tasks, mean=(0,) * shape[0], std=(1,) * shape[0])
    learner = build_learner(find_method(config.method), config, spec)
    for t in range(len(run.updates)):
        learner.begin_task(t)
    return sum(tensor.nbytes for tensor in chain(learner.parameters(), learner.buffers())) / 1e6


def costs(runs: list[Result]) -> list[str]:
    backward = fmean(run.total_images_backward or 0 for run in runs) / 1000
    seconds = median(run.train_seconds for run in runs)
    stored = comparable(runs[0].config).get("memory_size", 0)
    return [f"{backward:.0f}", f"{seconds:.0f}", str(stored), f"{megabytes_held(runs[0]):.2f}"]
