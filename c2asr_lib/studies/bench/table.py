"""The benchmark's record as Markdown."""

from collections.abc import Sequence
from typing import Any

_COLUMNS = (
    *("Step", "Shape", "Plain (ms)", "Kit (ms)", "Speed-up"),
    *("Plain peak (MB)", "Kit peak (MB)", "Share of matrix rate", "Plain workers, threads"),
)
_BUSY_FROM = 0.2  # the share of the processor that was in use while both sides were idle


def as_markdown(record: dict[str, Any]) -> str:
    machine = record["machine"]
    cores = f"{machine['cores']} core{'s' * (machine['cores'] != 1)}"
    device = "" if machine["device"] == "cpu" else f", computing on {machine['device']}"
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    heading = f"{machine['processor']} ({machine['instructions']}), {cores}{device}; {machine['system']}, {versions}."
    grid = [_COLUMNS, ["---"] * 2 + ["---:"] * (len(_COLUMNS) - 2), *map(_cells, record["cases"])]
    lines = [f"| {' | '.join(cells)} |" for cells in grid]
    notes = ["In brackets: the lowest and highest of the rounds."]
    if busy := [row["case"] for row in record["cases"] if row.get("other_load", 0) >= _BUSY_FROM]:
        notes.append(f"Other programs were using the processor, so do not trust the times of: {', '.join(busy)}.")
    return "\n".join([heading, "", *lines, "", *notes])


def _cells(row: dict[str, Any]) -> list[str]:
    cells = [row["title"], f"`{row['preset']}`"]
    if row["status"] != "measured":
        reason = row["reason"].replace("|", "\\|").replace("<", "\\<")
        return [*cells, f"{row['status'].capitalize()}. {reason}", *["–"] * (len(_COLUMNS) - 3)]
    plain, kit = row["plain"], row["kit"]
    ratios = [slow / fast for slow, fast in zip(plain["seconds"], kit["seconds"], strict=True)]
    return [
        *cells,
        *(_milliseconds(side["median_seconds"], side["seconds"]) for side in (plain, kit)),
        f"{row['speed_up']:.2f}× ({min(ratios):.2f}–{max(ratios):.2f})",
        *map(_megabytes, (plain, kit)),
        f"{row['share_of_matrix_rate']:.0%} of {row['matrix_flops_per_second'] / 1e9:,.0f} GFLOP/s",
        f"{plain['workers']}, {plain['threads']}",
    ]


def _milliseconds(middle: float, seconds: Sequence[float]) -> str:
    style = ",.0f" if middle >= 0.1 else ",.1f"
    return f"{1000 * middle:{style}} ({1000 * min(seconds):{style}}–{1000 * max(seconds):{style}})"


def _megabytes(side: dict[str, Any]) -> str:
    host = "–" if side["peak_bytes"] is None else f"{side['peak_bytes'] / 1e6:,.0f}"
    return host if side["peak_gpu_bytes"] is None else f"{host}, GPU {side['peak_gpu_bytes'] / 1e6:,.0f}"
