"""Small sweep files, and watching the processes that a sweep starts."""

import json
import sys
import time

import pytest
import yaml
from helpers import TINY

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")


def write_sweep(folder, grid, changes=(), **more):
    settings = {key: value for key, value in (TINY | dict(changes)).items() if key not in grid}
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump({"grid": grid, "set": settings, **more}), encoding="utf-8")
    return str(path)


def wait_for(condition, seconds=600):
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def results_in(out):
    """Every stored figure but the time, by run."""
    stored = {path.parent.name: json.loads(path.read_text(encoding="utf-8")) for path in out.glob("*/result.json")}
    return {name: content | {"train_seconds": None} for name, content in stored.items()}
