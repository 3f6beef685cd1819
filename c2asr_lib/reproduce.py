"""Carrying out a list of planned runs in one folder, without repeating what it already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .config import PROTOCOL
from .configure import find_method
from .data import load_stream
from .encoder import load_encoder
from .errors import Diverged, KitError
from .experiments import as_met_by, run
from .files import writable_folder
from .records import DIVERGED_FILE, Divergence, Record, Target, experiment, find_records
from .results import FILE_NAME, Result, show
from .tables import PlannedRun
from .tables.plan import EMBEDDED
from .transfer import evaluate, read_target


@dataclass(frozen=True)
class Job:
    """A planned run, and what is already there of it."""

    planned: PlannedRun
    folder: Path
    record: Record | None

    @property
    def targets_left(self) -> list[Target]:
        if self.record is None:
            return list(self.planned.targets)
        scored = [evaluation.protocol.target for evaluation in self.record.evaluations]
        return [target for target in self.planned.targets if self.record.result and target not in scored]

    @property
    def state(self) -> str:
        if self.record is None:
            return "to train"
        return "diverged" if self.record.result is None else "to score" if self.targets_left else "finished"


def find_jobs(runs: Sequence[PlannedRun], out: Path) -> list[Job]:
    """A run is recognised by its settings, so it counts under any folder name below `out`."""
    found: dict[tuple[str, int], Record] = {}
    for stored in sorted(find_records(out)[0], key=lambda record: record.result is None):
        found.setdefault((experiment(stored.config), stored.config.seed), stored)
    jobs = []
    for planned in runs:
        record = found.get((experiment(planned.config), planned.config.seed))
        folder = record.folder if record else out / planned.name
        if record is None and (folder / FILE_NAME).exists():
            Result.load(folder)  # names the damage, if that is why it was not recognised
            raise KitError(f"{folder} holds a different run from the one it is named after. Move it away.")
        jobs.append(Job(planned, folder, record))
    return jobs


def reproduce(runs: Sequence[PlannedRun], out: Path, data_dir: str | None, say: Callable[[str], None]) -> list[Record]:
    """Check everything, then train and score what is missing. Returns the records of `runs`."""
    jobs = [job for job in find_jobs(runs, out) if job.state in ("to train", "to score")]
    _check_inputs(jobs, data_dir)
    writable_folder(out)
    say(f"{len(runs) - len(jobs)} of {len(runs)} runs are already in {out}.")
    for number, job in enumerate(jobs, start=1):
        say(f"[{number}/{len(jobs)}] {job.folder.name}")
        # The check has already said that the embedded images need no folder.
        _carry_out(job, None if job.planned.config.dataset == EMBEDDED else data_dir, say)
    return [job.record for job in find_jobs(runs, out) if job.record]


def _check_inputs(jobs: Sequence[Job], data_dir: str | None) -> None:
    """Read each stream and each target once, so that a missing file stops the table now and not after days."""
    streams: dict[tuple[object, ...], list[PlannedRun]] = {}
    for job in jobs:
        if job.record is None:
            key = tuple(getattr(job.planned.config, name) for name in (*PROTOCOL, "patience"))
            streams.setdefault(key, []).append(job.planned)
        else:
            load_encoder(job.folder)
    for sharing in streams.values():
        stream = load_stream(sharing[0].config, data_dir)
        for planned in sharing:
            if planned.config.labelled_fraction < 1:
                as_met_by(find_method(planned.config.method), planned.config, stream)
    for target, config in {target: job.planned.config for job in jobs for target in job.targets_left}.items():
        read_target(target, config, data_dir)


def _carry_out(job: Job, data_dir: str | None, say: Callable[[str], None]) -> None:
    config = job.planned.config
    if job.record is None:
        try:
            result = run(**config.model_dump(), out=job.folder, data_dir=data_dir)
        except Diverged as error:
            Divergence(config=config, message=str(error)).save(job.folder)
            say(f"  {error} To try it again unchanged, delete {job.folder / DIVERGED_FILE}.")
            return
        say(f"  accuracy {show(result.accuracy)}")
    for target in job.targets_left:
        try:
            evaluation = evaluate(job.folder, target, data_dir, device=config.device, probe=False)
            say(f"  kNN on {target}: {show(evaluation.knn_accuracy)}")
        except Diverged as error:
            say(f"  kNN on {target}: {error}")
