"""Putting users' names and numbers into messages."""

import re
import unicodedata
from collections.abc import Iterable

_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """The text, with an escape in place of each character that would steer a terminal or break a line."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or _DIRECTION_MARKS.match(char)
        else char
        for char in str(text)
    )


def some_of(names: Iterable[str], most: int = 6) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(repr, listed[:most])) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
