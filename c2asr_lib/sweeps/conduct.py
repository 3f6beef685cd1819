"""A sweep from start to end: check everything, then run what is missing."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..config import full_path
from ..errors import notice
from ..studies.jobs import Job, check_inputs, find_jobs
from . import local, slurm
from .description import Sweep
from .grid import expand
from .ledger import Ledger, earlier_threads, refreshed


@dataclass(frozen=True)
class Prepared:
    """A sweep whose settings are valid. So far nothing has been written."""

    sweep: Sweep
    jobs: list[Job]
    ledger: Ledger
    on_slurm: bool
    at_once: int | None

    @property
    def backend(self) -> str:
        if self.on_slurm:
            return slurm.describe(self.sweep.slurm, self.at_once, self.ledger.threads)
        unused = " Add --slurm to submit to Slurm." if shutil.which("sbatch") else ""
        return local.describe(self.at_once or 1, self.ledger.threads) + unused

    def run(self, wait: bool) -> list[Job]:
        """Returns every job as it stands afterwards."""
        ledger, due = self.ledger, [job for job in self.jobs if job.is_due]
        if self.on_slurm and due:
            slurm.check_programs()
        check_inputs(self.jobs, ledger.data_dir)  # which also fills the data's cache, so that no job has to
        ledger.say(f"{len(self.jobs) - len(due)} of {len(self.jobs)} runs are already in {ledger.out}.")
        if not due:
            return self.jobs
        ledger.say(self.backend)
        if self.on_slurm:
            self._run_on_slurm(due, wait)
        else:
            with ledger.exclusively():
                slurm.refuse_if_queued(due, ledger.out)
                local.run_locally(due, self.at_once or 1, ledger)
        return [refreshed(job) if job.is_due else job for job in self.jobs]

    def _run_on_slurm(self, due: list[Job], wait: bool) -> None:
        with self.ledger.exclusively():
            active = slurm.submit(due, self.sweep.slurm, self.at_once, self.ledger)
        self.ledger.say(f"To cancel the jobs: scancel --name {slurm.job_name(self.ledger.out)}")
        if wait:
            self.ledger.say("Waiting. Ctrl-C leaves the jobs running, and the same command follows them again.")
            slurm.follow(active, self.ledger)


def prepare(sweep: Sweep, out: Path, on_slurm: bool, say: Callable[[str], None]) -> Prepared:
    out = Path(full_path(out))
    (slurm if on_slurm else local).check_folder(out)
    jobs = find_jobs(expand(sweep, elsewhere=on_slurm), out)
    earlier = earlier_threads(jobs)
    if sweep.threads and earlier and sweep.threads != earlier:
        notice(f"These runs had threads={earlier} before. With {sweep.threads}, results can differ in their last bits.")
    threads, at_once = sweep.threads or earlier, sweep.jobs
    if on_slurm:
        slurm.warn_of_idle_hardware(jobs, sweep.slurm)
        threads = threads or sweep.slurm.cpus or 1
    else:
        at_once, threads = local.share_out(jobs, at_once, threads)
    return Prepared(sweep, jobs, Ledger(out, sweep.data_dir, threads, say), on_slurm, at_once)
