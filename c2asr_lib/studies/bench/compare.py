"""Timing the two sides of each case in turn, and the record of it that `--json` prints."""

import platform
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import joblib
import psutil
import torch

from ... import __version__
from ...support.hardware import find_device, find_precision
from .cases import CASES, Case
from .process import Crashed, Remote

FORMAT_VERSION = 1

_MOST_WORKERS = 32
_NEGLIGIBLE_WAIT = 0.02  # of a step; it is the most that further workers could save


@dataclass(frozen=True)
class Pace:
    turn_seconds: float = 0.6  # or one step, if that is longer
    trial_seconds: float = 0.8
    idle_seconds: float = 0.5  # in which other programs' use of the processor is measured
    product_seconds: float = 0.05
    most_rounds: int = 9
    fewest_rounds: int = 5
    enough_seconds: float = 30  # after which the fewest rounds will do


PACE = Pace()


def run_benchmark(names: Iterable[str], device_name: str, say: Callable[[str], None]) -> dict[str, Any]:
    """A case that crashes is recorded as failed, and the others still run."""
    device = find_device(device_name)
    cores = joblib.cpu_count(only_physical_cores=True)  # within this process's affinity and its container's quota
    rows = []
    for name in names:
        case = CASES[name]
        row = {"case": name, "title": case.title, "preset": case.preset, "precision": case.precision}

        def tell(line: str, name: str = name) -> None:
            say(f"{name}: {line}")

        if case.precision not in ("fp32", find_precision("auto", device)):
            row |= {"status": "skipped", "reason": "This hardware has no bf16 arithmetic that the kit uses."}
        else:
            try:
                row |= {"status": "measured"} | _measure(case, str(device), cores, tell)
            except Crashed as crash:
                row |= {"status": "failed", "reason": str(crash)}
        if "reason" in row:
            tell(f"{row['status']}. {row['reason']}")
        rows.append(row)
    return {"format_version": FORMAT_VERSION, "machine": describe_machine(device, cores), "cases": rows}


def _measure(case: Case, device: str, cores: int, say: Callable[[str], None]) -> dict[str, Any]:
    say("starting")
    with Remote("plain", case, device, cores) as plain, Remote("kit", case, device, cores) as kit:
        plain.wait()
        kit.wait()
        return compare(plain, kit, cores, say)


def compare(plain: Remote, kit: Remote, cores: int, say: Callable[[str], None]) -> dict[str, Any]:
    """One side at a time: each `ask` returns only when that side is idle again."""

    def try_split(workers: int, threads: int) -> tuple[float, float]:
        seconds, waiting = plain.ask("try_split", workers, threads, PACE.trial_seconds)
        say(f"plain loop with workers={workers} threads={threads}: {1000 * seconds:,.1f} ms")
        return seconds, waiting

    trials = search_splits(try_split, cores)
    workers, threads = min(trials, key=trials.__getitem__)
    say("warming up")
    plain.ask("split_cores", workers, threads)
    flops = kit.ask("count_flops")
    plain_memory, kit_memory = (side.ask("warm_up", PACE.turn_seconds) for side in (plain, kit))

    other_load = psutil.cpu_percent(PACE.idle_seconds) / 100
    plain_times: list[float] = []
    kit_times: list[float] = []
    started = time.perf_counter()
    for number in range(1, PACE.most_rounds + 1):
        plain_times.append(plain.ask("turn", PACE.turn_seconds))
        kit_times.append(kit.ask("turn", PACE.turn_seconds))
        say(f"round {number}: plain {1000 * plain_times[-1]:,.1f} ms, kit {1000 * kit_times[-1]:,.1f} ms")
        if number >= PACE.fewest_rounds and time.perf_counter() - started > PACE.enough_seconds:
            break

    rate = kit.ask("matrix_rate", PACE.product_seconds)
    tried = [{"workers": split[0], "threads": split[1], "seconds": seconds} for split, seconds in trials.items()]
    return {
        "plain": _timings(plain_times) | plain_memory | {"workers": workers, "threads": threads, "trials": tried},
        "kit": _timings(kit_times) | kit_memory | {"threads": cores},
        "speed_up": median(plain_times) / median(kit_times),
        "flops_per_step": flops,
        "matrix_flops_per_second": rate,
        "share_of_matrix_rate": flops / median(kit_times) / rate,
        "other_load": other_load,
    }


def search_splits(try_split: Callable[[int, int], tuple[float, float]], cores: int) -> dict[tuple[int, int], float]:
    """Seconds per step for each (workers, threads) tried. Workers double until the best no longer waits for them."""
    trials = {(0, cores): try_split(0, cores)}
    workers, most = 0, min(cores, _MOST_WORKERS)
    while workers < most and min(trials.values())[1] > _NEGLIGIBLE_WAIT:
        workers = min(most, max(1, 2 * workers))
        for threads in sorted({cores, max(1, cores - workers), max(1, cores // 2)}):
            trials[workers, threads] = try_split(workers, threads)
    return {split: seconds for split, (seconds, _) in trials.items()}


def _timings(seconds: list[float]) -> dict[str, Any]:
    return {"median_seconds": median(seconds), "seconds": seconds}


def describe_machine(device: torch.device, cores: int) -> dict[str, Any]:
    return {
        "processor": _processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": cores,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "system": platform.system(),
        "versions": {"c2asr": __version__, "python": platform.python_version()}
        | {package: version(package) for package in ("torch", "torchvision", "pillow")},
    }


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"), re.MULTILINE):
            return found[1]
    capabilities: dict[str, str] = getattr(torch.cpu, "get_capabilities", dict)()  # older PyTorch lacks it
    return capabilities.get("cpu_name") or platform.processor() or platform.machine()
