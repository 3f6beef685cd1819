"""YAML as text, lists and mappings only. YAML's own guesses would make 010 eight, 1:30:00 a number and 1e-4 a word."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from ..errors import KitError

MOST_BYTES = 2**20
MOST_VALUES = 200_000  # once aliases are written out

_HARMLESS_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_CURLY_QUOTES = tuple("“”„‘’«»")
_BACKSLASH_ADVICE = "Write a Windows path with / or without double quotes."


def read_yaml(path: Path) -> Any:
    """A key without a value, like an empty file, gives None."""
    text = _read_text(path)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return None if root is None else _plain(root, count())
    except yaml.MarkedYAMLError as error:
        start, end = error.context_mark, error.problem_mark
        where = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in (start, end) if mark))
        advice = _BACKSLASH_ADVICE if "escape" in str(error.problem) else "Check its indentation, brackets and quotes."
        raise KitError(f"Line {where} is not valid YAML: {error.problem}. {advice}") from None
    except yaml.YAMLError:
        raise KitError("It is not plain text. Save it as UTF-8 text.") from None
    except RecursionError:
        raise KitError("It is nested too deeply, or an alias contains itself.") from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise KitError(f"Cannot read it: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise KitError(f"It is over the limit of {MOST_BYTES // 2**20} MB for a sweep file.")
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8 or UTF-16, with or without a mark
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    lines = text.replace("\N{NO-BREAK SPACE}", " ").splitlines()  # as pasted from a web page
    for number, line in enumerate(lines, start=1):
        if line.lstrip(" ").startswith("\t") and line.partition("#")[0].strip():
            raise KitError(f"Line {number} is indented with a tab. YAML needs spaces.")
    return "\n".join(lines).replace("\t", " ")


def _plain(node: yaml.Node, seen: "count[int]") -> Any:
    if next(seen) > MOST_VALUES:
        raise KitError(f"With its aliases written out, it is over the limit of {MOST_VALUES:,} values.")
    if node.tag not in _HARMLESS_TAGS:
        raise _on_line(node, f"has the tag {node.tag}, but a sweep file holds only plain values")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, seen) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return _text(node)
    mapping: dict[str, Any] = {}
    for key_node, value_node in node.value:
        key = _plain(key_node, seen)
        if not isinstance(key, str):
            raise _on_line(key_node, "has a key that is not a name")
        if key in mapping:
            raise _on_line(key_node, f"repeats the key {key!r}", "Keep one.")
        mapping[key] = _plain(value_node, seen)
        if mapping[key] is None and ":" in key:
            raise _on_line(key_node, f"has {key!r}", "Put a space after the colon.")
    merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
    return merged | mapping


def _text(node: yaml.ScalarNode) -> str | None:
    if node.style is None and node.value.startswith(_CURLY_QUOTES):
        raise _on_line(node, f"has curly quotes, in {node.value}", "Use straight ones.")
    if node.style == '"' and not node.value.isprintable():
        raise _on_line(node, f"has a backslash that YAML reads as a code, in {node.value!r}", _BACKSLASH_ADVICE)
    return {"": None, "~": "null"}.get(node.value, node.value) if node.style is None else node.value


def _on_line(node: yaml.Node, problem: str, advice: str = "") -> KitError:
    return KitError(f"Line {node.start_mark.line + 1} {problem}. {advice}".strip())
