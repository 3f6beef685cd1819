"""A sweep from start to end: check everything, then run what is missing."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..config import full_path
from ..errors import notice
from ..studies.jobs import Job, check_inputs, find_jobs
from . import local, slurm
from .bookkeeping import SweepFolder, earlier_threads, refreshed
from .grid import expand
from .sweep_file import Sweep


@dataclass(frozen=True)
class PreparedSweep:
    """A sweep whose settings are valid. So far nothing has been written."""

    sweep: Sweep
    jobs: list[Job]
    sweep_folder: SweepFolder
    on_slurm: bool
    at_once: int | None

    @property
    def backend(self) -> str:
        if self.on_slurm:
            return slurm.describe(self.sweep.slurm, self.at_once, self.sweep_folder.threads)
        unused = " Add --slurm to submit to Slurm." if shutil.which("sbatch") else ""
        return local.describe(self.at_once or 1, self.sweep_folder.threads) + unused

    def run(self, wait: bool) -> list[Job]:
        """Returns every job as it stands afterwards."""
        sweep_folder, due = self.sweep_folder, [job for job in self.jobs if job.is_due]
        if self.on_slurm and due:
            slurm.check_programs()
        check_inputs(self.jobs, sweep_folder.data_dir)  # which also fills the data's cache, so that no job has to
        sweep_folder.say(f"{len(self.jobs) - len(due)} of {len(self.jobs)} runs are already in {sweep_folder.out}.")
        if not due:
            return self.jobs
        sweep_folder.say(self.backend)
        if self.on_slurm:
            self._run_on_slurm(due, wait)
        else:
            with sweep_folder.exclusively():
                slurm.refuse_if_queued(due, sweep_folder.out)
                local.run_locally(due, self.at_once or 1, sweep_folder)
        return [refreshed(job) if job.is_due else job for job in self.jobs]

    def _run_on_slurm(self, due: list[Job], wait: bool) -> None:
        with self.sweep_folder.exclusively():
            active = slurm.submit(due, self.sweep.slurm, self.at_once, self.sweep_folder)
        self.sweep_folder.say(f"To cancel the jobs: scancel --name {slurm.job_name(self.sweep_folder.out)}")
        if wait:
            self.sweep_folder.say("Waiting. Ctrl-C leaves the jobs running, and the same command follows them again.")
            slurm.follow(active, self.sweep_folder)


def prepare(sweep: Sweep, out: Path, on_slurm: bool, say: Callable[[str], None]) -> PreparedSweep:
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
    return PreparedSweep(sweep, jobs, SweepFolder(out, sweep.data_dir, threads, say), on_slurm, at_once)
