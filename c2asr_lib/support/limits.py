"""The sizes past which the kit refuses its input. docs/datasets.md states them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import KitError

MAX_PIXELS = 300_000_000  # the largest phone photographs have 200 million

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups v2 and v1: the mount's folder, the limit's file, the usage's file, and the prefix in memory.stat.
_CGROUP_FILES = {
    "": ("", "memory.max", "memory.current", ""),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def check_memory(what: object, size: int, advice: str = "") -> None:
    if size > (free := free_memory()):
        raise KitError(
            f"{what} would take {in_units(size)}, which is past the limit of the free memory, {in_units(free)}. "
            f"Close other programs, or ask the cluster for more. {advice}".strip()
        )


def free_memory() -> int:
    """In bytes. Slurm and containers allow a job less than the computer has, which psutil does not see."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups()]))


def in_units(size: int) -> str:
    unit, scale = ("GB", 1e9) if size >= 1e9 else ("MB", 1e6) if size >= 1e6 else ("kB", 1e3)
    return f"{size / scale:,.1f}".removesuffix(".0") + f" {unit}"


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left under each cgroup's limit, from this process's own group up to the root."""
    try:
        memberships = [line.split(":", 2) for line in _MEMBERSHIP.read_text(encoding="utf-8").splitlines()]
    except (OSError, ValueError):
        return
    for _, controllers, name in memberships:
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            mount, limit, usage, prefix = _CGROUP_FILES[controller]
            own = Path(name.lstrip("/"))
            for group in (_CGROUPS / mount / level for level in (own, *own.parents)):
                with suppress(OSError, ValueError, KeyError):  # no such file, or the limit is "max"
                    words = (group / "memory.stat").read_text(encoding="utf-8").split()
                    counters = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                    # The system frees the memory that caches files when a job needs it.
                    cached = counters[f"{prefix}active_file"] + counters[f"{prefix}inactive_file"]
                    yield int((group / limit).read_bytes()) - int((group / usage).read_bytes()) + cached
