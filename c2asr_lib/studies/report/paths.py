"""Shortening the absolute paths that results store."""

import re
from collections.abc import Iterable


def short_paths(values: Iterable[object]) -> dict[str, str]:
    """For each absolute path among the values, from any system, the shortest ending that no other has."""
    paths = {value for value in values if isinstance(value, str) and re.match(r"[/\\]|[A-Za-z]:[/\\]", value)}
    parts = {path: re.split(r"[/\\]", path) for path in paths}

    def ending(path: str) -> str:
        own, others = parts[path], [parts[other] for other in paths - {path}]
        sizes = (size for size in range(1, len(own)) if all(other[-size:] != own[-size:] for other in others))
        return "/".join(own[-next(sizes, 0) :])

    return {path: ending(path) for path in paths}
