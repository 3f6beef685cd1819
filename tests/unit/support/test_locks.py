"""One process at a time, in a run's folder or a cache."""

import errno
import os
import subprocess
import sys
import threading

import pytest

from c2asr_lib.errors import Busy, KitError
from c2asr_lib.support.locks import holding, waiting_for

# The forked child stands for a worker that outlives a killed run. It ends when its input is closed.
HOLDER = """
import os, pathlib, sys
from c2asr_lib.support.locks import holding
with holding(pathlib.Path(sys.argv[1])):
    if not hasattr(os, "fork") or os.fork() == 0:
        print("held", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_live_holder_keeps_others_out_and_a_killed_one_does_not(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        for _ in range(2):  # a refusal must not free the lock
            with pytest.raises(Busy, match="Another process is running in"), holding(tmp_path):
                pass
        holder.kill()
        holder.wait()
        with waiting_for(tmp_path / ".lock", ""):  # Windows frees a dead process's lock a moment later
            pass
        with holding(tmp_path):
            pass
    assert list(tmp_path.iterdir()) == []


def test_a_waiter_goes_in_only_after_the_holder_has_left(tmp_path):
    order = []

    def wait():
        with waiting_for(tmp_path / "cache.lock", ""):
            order.append("waiter")

    waiter = threading.Thread(target=wait)
    with waiting_for(tmp_path / "cache.lock", ""):
        waiter.start()
        waiter.join(0.2)  # gives a broken lock the chance to show
        order.append("holder")
    waiter.join()
    assert order == ["holder", "waiter"]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524])
def test_a_file_system_without_locks_is_named_with_the_way_out(code, tmp_path, monkeypatch):
    def unsupported(descriptor, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    for lock, advice in [(holding(tmp_path), "--out"), (waiting_for(tmp_path / "a.lock", "Move it."), "Move it.")]:
        with pytest.raises(KitError, match="has no locks") as refusal, lock:
            pass
        assert str(tmp_path) in str(refusal.value)
        assert advice in str(refusal.value)
    assert list(tmp_path.iterdir()) == []
