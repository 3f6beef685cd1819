"""Keeping a user's words as plain text in Markdown, LaTeX and spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # LaTeX could read them as options or ligatures
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
}


def one_line(text: str) -> str:
    """The text with a space in place of each line break, terminal code, or stray byte of a file name."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    """Escapes whatever could be markup, a link or a formula. An underscore inside a word is none of these."""
    inline = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    escaped = re.sub(inline, lambda match: f"\\{match[0]}", one_line(text).strip())
    return re.sub(r"^(\d*)([-+.)])(?= |-)", r"\1\\\2", escaped)  # at the start of a line, a list or a rule


def latex_text(text: str) -> str:
    apart = re.split(r"(?<=-)(?=-)", one_line(text))  # two hyphens would become a dash
    return "{}".join("".join(_LATEX.get(character, character) for character in part) for part in apart)


def csv_text(rows: Iterable[Iterable[object]], **dialect: Any) -> str:
    """The rows as CSV, in which no cell is a formula."""
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(map(_no_formula, row) for row in rows)
    return text.getvalue()


def _no_formula(cell: object) -> object:
    """A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first."""
    if not isinstance(cell, str):
        return cell
    text = one_line(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
