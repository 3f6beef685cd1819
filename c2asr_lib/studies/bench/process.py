"""A side in a process of its own, so that its memory is its own, and it can be left idle."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Self

from .cases import Case

REPLY = "c2asr-bench-reply "  # sets an answer apart from whatever else the process prints

_SECONDS_TO_LEAVE = 10


class Crashed(Exception):
    """A side's process ended before it had answered."""


class Remote:
    """Starts at once. `wait` returns when the side is ready, and `ask` then calls one of its methods."""

    def __init__(self, name: str, case: Case, device: str, cores: int) -> None:
        self.name = name
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.sides", json.dumps([name, asdict(case), device, cores])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONIOENCODING": "utf-8"},
            # Out of reach of Ctrl-C, which is this process's to handle.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def ask(self, method: str, *arguments: object) -> Any:
        with suppress(OSError):  # it has ended, and `wait` says why
            print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        return self.wait()

    def wait(self) -> Any:
        error = ""
        for line in self.process.stdout:
            _, found, reply = line.partition(REPLY)
            if found:
                return json.loads(reply)
            if "Error" in line.partition(":")[0] and not line[0].isspace():  # as a traceback ends
                error = line.strip()
        status = self.process.wait()
        if status < 0 or not error:
            error = f"its process ended with status {status}. If memory ran out, close other programs"
        raise Crashed(f"The {self.name} side stopped: {error.removesuffix('.')}.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Its workers hold the same pipe and follow it out, so the end of its output is the end of them all."""
        try:
            if kind is not None:
                self.process.kill()
            with suppress(OSError):
                self.process.stdin.close()
            self.process.stdin = None
            with suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=_SECONDS_TO_LEAVE)
        finally:
            self.process.kill()
            self.process.wait()
