"""Telling the user how long a run will take, and how far it has come."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from tqdm import tqdm

from ..config import Config
from ..data import Stream
from ..errors import notice
from ..learner import Learner, Terms
from ..support.hardware import private_randomness
from .loop import Event, StepCounter

LOG_FILE = "run.log"

_PROBE_IMAGES = 32
_LINE_EVERY = 30.0  # seconds
_WARM_UP = 10.0  # for this many seconds after a resume, the earlier pace is the better guide
_BAR_WIDTH = 100


class Progress:
    """A bar on a terminal or in a notebook, and plain lines anywhere else. The lines also go to the folder's log."""

    def __init__(self, config: Config, stream: Stream, show: bool, folder: Path | None) -> None:
        self._name, self._counter = config.method, StepCounter(config, stream)
        self._folder = folder
        self._log: Path | None = None  # until the run starts, so that a refused one changes nothing
        live = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self._show_bar, self._show_lines = show and live, show and not live
        self._bar: _Bar | None = None
        self._terms: Terms = {}  # the latest there were: a batch without labels may have none
        self._earlier_pace: float | None = None  # seconds per step
        self._first_step, self._steps, self._next_line = 0.0, 0, 0.0

    def update(self, event: Event) -> None:
        loop_state, stages = event.loop_state, len(self._counter.per_stage)
        done, now = self._counter.done(loop_state), time.monotonic()
        task = f"{self._name}, task {min(event.stage + 1, stages)}/{stages}"
        if event.kind == "started":
            self._start(event, done)
        elif event.kind == "step":
            self._terms, self._steps = event.terms or self._terms, self._steps + 1
            if self._steps == 1:  # what came before it, such as scoring the controls, says nothing of the pace
                self._first_step = self._next_line = now
            elif now >= self._next_line:
                self._next_line = now + _LINE_EVERY
                step = f"step {loop_state.step}/{self._counter.per_stage[event.stage]}"
                self._line(f"{task}, {step}, loss {self._loss(event)}, {self._left(done, now)} left")
        elif event.kind == "scored":
            accuracy = fmean(score for score in loop_state.matrix[-1] if score is not None)
            summary = f"loss {self._loss(event)}, accuracy {accuracy:.1f}, {self._left(done, now)} left"
            self._line(f"{task}, scored after step {loop_state.step}, {summary}")

        if self._bar is not None:
            where, finishing = task if stages > 1 else self._name, event.kind == "trained"
            self._bar.set_description(f"{where}, scoring" if finishing else where, refresh=finishing)
            if done > self._bar.n:
                self._bar.update(done - self._bar.n)

    def interrupt(self, message: str) -> None:
        """Give a notice on a line of its own."""
        self.record(message)
        with tqdm.external_write_mode(file=sys.stderr):
            notice(message)

    def record(self, message: str) -> None:
        """In the log alone."""
        self._append(_stamped(message))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _start(self, event: Event, done: int) -> None:
        self._log = self._folder / LOG_FILE if self._folder else None
        if done:
            self._earlier_pace = event.loop_state.seconds / done
            self.interrupt(f"Carrying on after {self._counter.describe(event.loop_state)}.")
        if self._show_bar:
            self._bar = _Bar(self._name, self._counter.total, done, self._earlier_pace)

    def _left(self, done: int, now: float) -> str:
        elapsed = now - self._first_step if self._steps else 0.0
        pace = elapsed / max(1, self._steps - 1)
        if self._earlier_pace and elapsed < _WARM_UP:
            pace = self._earlier_pace
        return tqdm.format_interval(pace * (self._counter.total - done))

    def _loss(self, event: Event) -> str:
        term, history = event.learner.objective.term, event.loop_state.history
        if self._terms:
            return f"{self._terms.get(term, next(iter(self._terms.values()))).item():.4g}"
        return f"{history[-1][term]:.4g}" if history and term in history[-1] else "-"  # no step since the resume

    def _line(self, message: str) -> None:
        line = _stamped(message)
        self._append(line)
        if self._show_lines:
            with suppress(OSError):  # a reader that has gone must not cost the run
                print(line, file=sys.stderr, flush=True)

    def _append(self, line: str) -> None:
        if self._log is None:
            return
        try:
            with self._log.open("a", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
                file.write(f"{line}\n")
        except OSError as error:
            log, self._log = self._log, None
            self.interrupt(f"Cannot write to {log}: {error.strerror}. The run goes on without a log.")


def _stamped(message: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}"


class _Bar(tqdm):
    """In plain text, so that it shows alike in a terminal, Jupyter and HTML."""

    def __init__(self, name: str, total: int, done: int, earlier_pace: float | None) -> None:
        self._earlier_rate, width = 1 / earlier_pace if earlier_pace else None, _BAR_WIDTH
        with suppress(OSError, ValueError):  # a bar that wraps leaves a line behind at each update
            if sys.stderr.isatty() and (columns := os.get_terminal_size(sys.stderr.fileno()).columns):
                width = min(width, columns - 1)
        # Without `nrows`, tqdm hides the bar on a terminal that reports no size.
        super().__init__(
            total=total, initial=done, desc=name, unit="step", ncols=width, nrows=24, mininterval=1, maxinterval=60
        )

    @property
    def format_dict(self) -> dict[str, Any]:
        """Until it has a rate of its own, a resumed bar goes by the earlier one."""
        values = super().format_dict
        return values | {"rate": self._earlier_rate} if self.n == self.initial else values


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
