"""Reads YAML as text, lists and mappings, so that each setting can convert its value by its own type.

YAML's usual guesses would turn 010 into eight and 1:30:00 into a number, and would leave 1e-4 as text.
"""

import json
from pathlib import Path
from typing import Any

import yaml

from ..errors import KitError

_MOST_BYTES = 2**20
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_CURLY_QUOTES = tuple("“”„‘’«»")
_BACKSLASH_ADVICE = "Write a Windows path with / or without double quotes."


def read_yaml(path: Path) -> Any:
    """An empty file, or a key without a value, gives None."""
    try:
        if path.stat().st_size > _MOST_BYTES:  # such as a checkpoint, named by mistake
            raise KitError("It is over the limit of 1 MB for a sweep file.")
        return yaml.load(_as_text(path.read_bytes()), _PlainLoader)
    except OSError as error:
        raise KitError(f"Cannot read it: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        start, end = error.context_mark, error.problem_mark
        where = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in (start, end) if mark))
        advice = _BACKSLASH_ADVICE if "escape" in str(error.problem) else "Check its indentation, brackets and quotes."
        raise KitError(f"Line {where} is not valid YAML: {error.problem}. {advice}") from None
    except yaml.YAMLError:
        raise KitError("It is not plain text. Save it as UTF-8 text.") from None


def _as_text(content: bytes) -> str:
    """Tabs between words, which PyYAML refuses, and no-break spaces pasted from a web page become plain spaces."""
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8 or UTF-16, with or without a mark
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    lines = text.replace("\N{NO-BREAK SPACE}", " ").splitlines()
    for number, line in enumerate(lines, start=1):
        if line.lstrip(" ").startswith("\t") and line.partition("#")[0].strip():
            raise KitError(f"Line {number} is indented with a tab. YAML needs spaces.")
    return "\n".join(lines).replace("\t", " ")


class _PlainLoader(yaml.BaseLoader):
    """Refuses the slips that PyYAML would let through with another meaning, such as a repeated key."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag not in _PLAIN_TAGS:
            raise _on_line(node, f"has the tag {node.tag}, but a sweep file holds only plain values.")
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = self.construct_object(key_node)
            if not isinstance(key, str):
                raise _on_line(key_node, "has a key that is not a name.")
            if key in mapping:
                raise _on_line(key_node, f"repeats the key {key!r}. Keep one.")
            mapping[key] = self.construct_object(value_node)
            if mapping[key] is None and ":" in key:
                raise _on_line(key_node, f"has {key!r}. Put a space after the colon.")
        merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return merged | mapping

    def construct_scalar(self, node: Any) -> Any:
        if node.style is None and node.value.startswith(_CURLY_QUOTES):
            raise _on_line(node, f"has curly quotes, in {node.value}. Use straight ones.")
        if node.style == '"' and not node.value.isprintable():
            raise _on_line(node, f"has a backslash that YAML reads as a code, in {node.value!r}. {_BACKSLASH_ADVICE}")
        return {"": None, "~": "null"}.get(node.value, node.value) if node.style is None else node.value


def _on_line(node: yaml.Node, problem: str) -> KitError:
    return KitError(f"Line {node.start_mark.line + 1} {problem}")
