"""A sweep on a real one-node Slurm. It takes about five minutes, so it runs only with C2ASR_TEST_SLURM=1."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from sweep_helpers import results_in, wait_for, write_sweep

from c2asr_lib import cli
from c2asr_lib.store.sidecars import RunRequest
from scripts import local_slurm

pytestmark = pytest.mark.skipif(not os.environ.get("C2ASR_TEST_SLURM"), reason="set C2ASR_TEST_SLURM=1 to start Slurm")


@pytest.fixture
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders have paths too long for a socket
        folder = Path(name).resolve()
        local_slurm.start(folder)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        daemons = local_slurm._daemons(folder)
        try:
            listening = [c.laddr.ip for daemon in daemons for c in daemon.net_connections() if c.status == "LISTEN"]
            assert [address.split(".")[0] for address in listening] == ["127", "127"]
            yield folder
        finally:
            local_slurm.stop(folder)
        assert not local_slurm._daemons(folder)


def meet_the_time_limit(job, process):
    def is_warned():
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pending = Path(f"/proc/{process.pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
            return int(pending, 16) >> (signal.SIGUSR2 - 1) & 1 or process.status() != psutil.STATUS_STOPPED
        return True

    wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
    wait_for(is_warned)
    with suppress(psutil.NoSuchProcess):
        process.resume()


def requeue(job, process):
    subprocess.run(["scontrol", "requeue", job], check=True)


def preempt(job, process):
    subprocess.run(["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"], check=True)


def test_requeued_jobs_give_the_local_sweeps_bits(cluster, tmp_path):
    methods, out = ["c2asr", "dualnet", "finetune"], tmp_path / 'a b\'s "$(x)" #é'
    file = write_sweep(tmp_path, {"method": methods}, {"epochs": 6}, jobs=1, threads=1, slurm={"time": 3})
    command = ["sweep", file, "--out", str(out), "--slurm"]
    assert cli.main([*command, "--no-wait"]) == 0

    def midway():
        return [log for log in out.glob("*/run.log") if log not in disturbed and "task 1/4, scored" in log.read_text()]

    disturbed = {}
    for event in (meet_the_time_limit, requeue, preempt):
        (log,) = wait_for(midway)
        job = disturbed[log] = RunRequest.load(log.parent / "planned.json").slurm_job
        (process,) = (p for p in psutil.process_iter(["cmdline"]) if str(out / "jobs") in (p.info["cmdline"] or ()))
        process.suspend()  # so that it is still midway when Slurm acts, however quick the machine
        event(job, process)

    subprocess.run([sys.executable, "-m", "c2asr_lib", *command], check=True)
    assert len(list(out.glob("jobs/*_submission.sh"))) == 1
    assert all("Carrying on after" in log.read_text() for log in disturbed)
    reasons = ("The time limit is near", "DUE TO JOB REQUEUE", "DUE TO PREEMPTION")
    for job, reason in zip(disturbed.values(), reasons, strict=True):
        assert reason in (out / "jobs" / f"{job}_0_log.out").read_text()

    here = tmp_path / "local"
    assert cli.main(["sweep", file, "--out", str(here)]) == 0
    assert results_in(out) == results_in(here)
    assert len(results_in(here)) == 3
    for name in results_in(here):
        ours, theirs = (torch.load(root / name / "encoder.pt", weights_only=True)["weights"] for root in (here, out))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
