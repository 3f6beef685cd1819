"""The lists with which DualNet's authors divide a dataset into training and test images."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import KitError
from .faults import reading


def listed_rows(lists: Sequence[Path], names: Sequence[str]) -> list[list[int]]:
    """For each list, its images' positions in `names`, in rising order.

    A line is `<path>,<label>`. The path is one on the authors' machine, so only as many of its last parts
    are compared as `names` have. The label is not needed, because the name tells the class.
    """
    positions = {name: row for row, name in enumerate(names)}
    depth = names[0].count("/") + 1
    taken: dict[str, Path] = {}
    result = []
    for path in lists:
        with reading(path):
            listed = [_name_in(line, depth) for line in path.read_text(encoding="utf-8-sig").splitlines() if line]
            if not listed:
                raise ValueError("it is empty")
        for name in listed:
            if name not in positions:
                raise KitError(f"{path} lists {name}, which is not among the images. Unpack the dataset again.")
            if name in taken:
                raise KitError(f"{path} lists {name}, which {taken[name].name} has already. Use fresh copies of them.")
            taken[name] = path
        result.append(sorted(positions[name] for name in listed))
    return result


def _name_in(line: str, depth: int) -> str:
    path, _, label = line.rpartition(",")
    if not path or not label.strip().isdigit():
        raise ValueError(f"the line {line[:80]!r} is not <path>,<label>")
    return "/".join(path.replace("\\", "/").split("/")[-depth:])
