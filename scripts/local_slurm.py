"""A one-node Slurm to try sweeps on, from Debian's slurm-wlm and munge.

    python scripts/local_slurm.py start DIR    # then: export SLURM_CONF=DIR/slurm.conf
    python scripts/local_slurm.py stop DIR

It listens on loopback only, and keeps its configuration, key, state and logs in DIR. It changes nothing else.
"""

import argparse
import getpass
import ipaddress
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

DAEMONS = ("munged", "slurmctld", "slurmd")
_PATIENCE = 120  # seconds
_LONGEST_FOLDER = 80  # a socket's whole path must fit in 107 bytes

# NoInAddrAny binds to the host name's address. A requeued job waits for cred_expire, which is usually two minutes.
_CONFIGURATION = """\
ClusterName=c2asr
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=5
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr={address} CPUs={cpus} RealMemory={megabytes}
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE PriorityTier=1
PartitionName=urgent Nodes=ALL MaxTime=INFINITE PriorityTier=2
"""


def start(folder: Path) -> None:
    search = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    programs = {name: shutil.which(name, path=search) or "" for name in (*DAEMONS, "sinfo")}
    if missing := [name for name, path in programs.items() if not path]:
        sys.exit(f"Cannot find {', '.join(missing)}. Install Debian's slurm-wlm and munge.")
    if _daemons(folder):
        sys.exit(f"Slurm is already running from {folder}.")
    _configure(folder)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "log-file": "log", "seed-file": "seed"}
    # Without --force, munged insists that every user can reach its socket. Here only the folder's owner should.
    munge = ["--force", *(f"--{flag}={folder}/munge.{suffix}" for flag, suffix in files.items())]
    try:
        for name in DAEMONS:
            _call(folder, programs[name], *(munge if name == "munged" else ["-c", "-f", f"{folder}/slurm.conf"]))
        _wait(lambda: _call(folder, "sinfo", "--noheader", "--partition=main", "--format=%t") == "idle")
    except (subprocess.CalledProcessError, TimeoutError) as error:
        _end_daemons(folder)
        sys.exit(f"Slurm did not start: {getattr(error, 'stderr', '') or error}\nIts logs are in {folder}.")
    print(f"export SLURM_CONF={folder}/slurm.conf")


def stop(folder: Path) -> None:
    if not _daemons(folder):
        sys.exit(f"No Slurm is running from {folder}.")
    with suppress(subprocess.CalledProcessError, TimeoutError):  # jobs would outlive the daemons
        _call(folder, "scancel", f"--user={getpass.getuser()}")
        _wait(lambda: not _call(folder, "squeue", "--noheader"))
    _end_daemons(folder)


def _configure(folder: Path) -> None:
    host = socket.gethostname()
    address = socket.gethostbyname(host)
    if not ipaddress.ip_address(address).is_loopback:
        sys.exit(f"Slurm would listen on {address}, the address of {host}. Use a machine whose name means loopback.")
    if not re.fullmatch(rf"[A-Za-z0-9_./-]{{1,{_LONGEST_FOLDER}}}", str(folder)):
        sys.exit(f"Slurm needs a path of at most {_LONGEST_FOLDER} letters, digits and _./-, which {folder} is not.")
    if folder.exists() and any(folder.iterdir()) and not (folder / "munge.key").exists():
        sys.exit(f"{folder} holds other files. Give a new or empty folder.")
    for path in (folder, folder / "state", folder / "spool"):
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as other:
        ports = [listener.getsockname()[1] for listener in (one, other)]
    text = _CONFIGURATION.format(
        folder=folder,
        host=host.partition(".")[0],
        address=address,
        ports=ports,
        user=getpass.getuser(),
        cpus=psutil.cpu_count(),
        megabytes=psutil.virtual_memory().total // 2**20,
    )
    (folder / "slurm.conf").write_text(text, encoding="utf-8")


def _daemons(folder: Path) -> list[psutil.Process]:
    """Those started from this folder. A stale pid file may name someone else's process."""
    found = []
    for name in ("slurmd", "slurmctld", "munge"):
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((folder / f"{name}.pid").read_text(encoding="utf-8")))
            found += [process] if any(f"{folder}/" in word for word in process.cmdline()) else []
    return found


def _end_daemons(folder: Path) -> None:
    for process in _daemons(folder):
        process.terminate()
        for survivor in psutil.wait_procs([process], timeout=10)[1]:
            survivor.kill()


def _call(folder: Path, *command: str) -> str:
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"the node was not ready after {_PATIENCE} seconds")
        time.sleep(0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("start", "stop"))
    parser.add_argument("folder", type=Path, metavar="DIR")
    args = parser.parse_args()
    (start if args.action == "start" else stop)(args.folder.expanduser().resolve())
