"""Each side of a comparison runs in a process of its own, so that its memory can be measured apart."""

import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from .loading import exit_with_parent

_side: Any = None  # set only in a side's own process


class SideCrashed(Exception):
    """A side raised an error, or its process ended."""


class SideProcess(ProcessPoolExecutor):
    """Builds a side in a new process, without waiting for it. `ask` then calls the side's methods."""

    def __init__(self, name: str, build: Callable[[], object]) -> None:
        # With the default handler, Ctrl-C ends the process at once and prints no traceback.
        super().__init__(1, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL))
        self.name, self.built = name, self.submit(_build, build)

    def ask(self, method: str, *arguments: object) -> Any:
        """Returns when the side is idle again."""
        try:
            self.built.result()
            return self.submit(_call, method, *arguments).result()
        except BrokenProcessPool:
            cause = "its process ended. If memory ran out, close other programs"
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(".")
        raise SideCrashed(f"The {self.name} side stopped: {cause}.")


def _build(build: Callable[[], object]) -> None:
    global _side
    exit_with_parent()
    # A DataLoader should start its workers in the platform's usual way, and not inherit "spawn" from this process.
    multiprocessing.set_start_method(None, force=True)
    _side = build()


def _call(method: str, *arguments: object) -> Any:
    return getattr(_side, method)(*arguments)
