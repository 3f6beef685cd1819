"""Telling the user how long a run will take, and how far it has come."""

import sys
import time

from tqdm import tqdm

from .config import Config
from .data import Stream
from .errors import notice
from .hardware import private_randomness
from .learner import Learner
from .runner import Event, planned_batches

_PROBE_IMAGES = 32


class ProgressBar:
    """One bar for the whole run, in plain text, so that it shows alike in a terminal, Jupyter and HTML."""

    def __init__(self, config: Config, stream: Stream, show: bool) -> None:
        self._name, self._stages = config.method, len(stream.stages)
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=planned_batches(config, stream),
            desc=self._name,
            unit="step",
            ncols=100,
            mininterval=1 if live else 30,
            maxinterval=60,
            disable=not show,
        )

    def update(self, event: Event) -> None:
        where = f"{self._name}, task {event.stage + 1}/{self._stages}" if self._stages > 1 else self._name
        finishing = event.kind == "trained"
        self._bar.set_description(f"{where}, scoring" if finishing else where, refresh=finishing)
        if event.kind == "step":
            self._bar.update()

    def interrupt(self, message: str) -> None:
        """Give a notice on a line of its own."""
        with tqdm.external_write_mode(file=sys.stderr):
            notice(message)

    def close(self) -> None:
        self._bar.close()


def estimate_seconds(method: type[Learner], config: Config, stream: Stream) -> float:
    """The time for all training on a CPU, scaled up from one small step of a throwaway learner."""
    probe = stream.tasks[0].train[: min(_PROBE_IMAGES, config.batch_size)]
    with private_randomness():
        learner = method(config, stream.spec)
        learner.begin_task(0)
        learner.adopt_new_modules()
        learner.begin_epoch(0, probe)
        learner.observe(probe, 0.0)  # the first step pays for allocation
        started = time.perf_counter()
        learner.observe(probe, 0.0)
    per_image = (time.perf_counter() - started) / len(probe)
    return per_image * sum(map(len, stream.stages)) * learner.cost_in_epochs()


def describe_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
