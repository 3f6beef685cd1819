"""The rows and columns of a CSV file, however a spreadsheet or a script saved it."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import KitError
from ...support.text import some_of
from .listing import NO_LABEL, SPLITS, composed, is_picture

# The usual names of columns, best first. They are compared without case, spaces or punctuation.
_PATH_NAMES = "path filepath imagepath imgpath filepaths paths filename filenames file image img imagename imageid id"
_LABEL_NAMES = "label labels class classname labelname category classes target classid labelid categoryid y"
_SPLIT_NAMES = "split set subset dataset partition phase usage"
# Columns of true and false, with the split that each value means.
_FLAGS = {"isvalid": ("valid", "train"), "istest": ("test", "train"), "istrain": ("train", "test")}
_DELIMITERS = "\t;|,"  # a tie goes to the one least likely to be part of a name
_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "cp1252")
_SAMPLE_ROWS = 50
_NEEDED = "It needs a column of image paths and a column of labels, as in the two lines path,label and cats/1.jpg,cat"


@dataclass(frozen=True)
class CsvTable:
    header: list[str]  # empty if the file has none
    rows: list[tuple[int, list[str]]]  # each with its line number
    path: int
    label: int | None
    split: int | None
    task: int | None

    def label_of(self, cells: list[str]) -> str:
        return NO_LABEL if self.label is None else cells[self.label]

    def split_of(self, cells: list[str]) -> str | None:
        """None if the cell names no split."""
        if self.split is None:
            return "train"
        word = cells[self.split].lower()
        if self.header and (meanings := _FLAGS.get(_plain(self.header[self.split]))):
            return dict(zip(("true", "false", "1", "0", "yes", "no"), meanings * 3, strict=True)).get(word)
        return SPLITS.get(word)

    def describe(self) -> str:
        columns = {"paths": self.path, "labels": self.label, "split": self.split, "tasks": self.task}
        named = {what: repr(self.header[i]) if self.header else i + 1 for what, i in columns.items() if i is not None}
        return f"The columns read: {', '.join(f'{column} for the {what}' for what, column in named.items())}."


def read_table(file: Path, exists: Callable[[str], bool], needs_labels: bool) -> CsvTable:
    """`exists` says whether a cell names a file, which decides between several columns of paths."""
    rows = _read_rows(file, exists)
    shortest = 2 if needs_labels else 1
    begins = (_is_header(cells) or _is_data(cells, shortest) for _, cells in rows)
    start = next((i for i, found in enumerate(begins) if found), None)
    if start is None:
        found = f"begins with {some_of(rows[0][1])}" if rows else "is empty"
        raise KitError(f"{file} {found}. {_NEEDED}.")
    header: list[str] = []
    if _is_header(rows[start][1]):
        header, start = rows[start][1], start + 1
    elif start and len(above := rows[start - 1][1]) >= min(2, len(rows[start][1])) and all(above[1:]):
        header = above  # with unusual names
    rows = [row for row in rows[start:] if row[1] != header]
    if not rows:
        raise KitError(f"{file} has a header but lists no images. {_NEEDED}.")
    width = len(header) or max(len(cells) for _, cells in rows)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    columns = _find_columns(file, header, [cells[:width] for _, cells in rows], exists, needs_labels)
    return CsvTable(header, rows, *columns)


def _find_columns(
    file: Path, header: list[str], rows: list[list[str]], exists: Callable[[str], bool], needs_labels: bool
) -> tuple[int, int | None, int | None, int | None]:
    """The columns of the paths, the labels, the split and the tasks. Each is found by its name, or its content."""
    columns, names = list(zip(*rows, strict=True)), [_plain(name) for name in header]

    def named(choices: str) -> list[int]:
        return [i for choice in choices.split() for i, name in enumerate(names) if name == choice]

    def merit(i: int) -> tuple[bool, bool]:
        sample = columns[i][:_SAMPLE_ROWS]
        return any(map(exists, sample)), any(map(is_picture, sample))

    pictured = [i for i, column in enumerate(columns) if any(map(is_picture, column[:_SAMPLE_ROWS]))]
    if not (paths := named(_PATH_NAMES) + pictured):
        raise KitError(f"{file} has the columns {some_of(header)}. {_NEEDED}.")
    path = max(paths, key=merit)

    values = {i: {cell.lower() for cell in column if cell} for i, column in enumerate(columns) if i not in paths}
    labels = named(_LABEL_NAMES)
    tasks = [] if needs_labels else [i for i in named("task") if i in values and not values[i] <= SPLITS.keys()]
    free = [i for i in values if values[i] and i not in labels[:1] + tasks]
    worded = [i for i in free if values[i] <= SPLITS.keys()]
    hinted = [i for i in named(_SPLIT_NAMES) if i in free and (names[i] == "split" or values[i] & SPLITS.keys())]
    split = next(iter(hinted + named(" ".join(_FLAGS)) + worded), None)
    if not labels:
        labels = [i for i in free if i != split]
        if len(labels) > 1 or not needs_labels:  # an index never repeats a value
            labels = [i for i in labels if len(values[i]) < len(rows)]
        if len(labels) > 1 or (needs_labels and not labels):
            raise KitError(
                f"{file} begins with {some_of(header or rows[0], 12)}, and no column is clearly the labels. "
                "Give it a header line in which that column is called label. For no labels, add an empty one."
            )
    for i in named(_LABEL_NAMES)[:1] + tasks:
        if names.count(names[i]) > 1:
            raise KitError(f"{file} has two columns called {header[i]!r}. Rename one.")
    return path, next(iter(labels), None), split, next(iter(tasks), None)


def _read_rows(file: Path, exists: Callable[[str], bool]) -> list[tuple[int, list[str]]]:
    text, delimiters = _read_text(file), _DELIMITERS
    if declared := re.match(r'"?sep=(.)[^\r\n]*', text, re.IGNORECASE):  # a first line that Excel understands
        text, delimiters = text[declared.end() :], declared[1]

    def parse(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [composed(cell.strip().lstrip("\ufeff")) for cell in row]) for row in reader]
        except csv.Error as error:
            raise KitError(
                f"{file} cannot be read as CSV at line {reader.line_num}: {error}. Check its quotes."
            ) from None
        return [(line, cells) for line, cells in rows if any(cells) and not _is_comment(cells)]

    # The right separator is the one that finds the most files, and gives the most usable rows. csv.Sniffer cannot find
    # it when a row is short, or when some labels are quoted and the lines end as on Windows.
    def merit(delimiter: str) -> tuple[int, int]:
        rows = [cells for _, cells in parse(text[:50_000], delimiter)[:_SAMPLE_ROWS]]
        found = sum(any(map(exists, filter(is_picture, cells))) for cells in rows)
        return found, sum(_is_header(cells) or _is_data(cells) for cells in rows)

    return parse(text, max(delimiters, key=merit))


def _read_text(file: Path) -> str:
    from bs4 import UnicodeDammit  # slow to import, and most runs read no CSV file

    refusal = KitError(
        f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Give a folder of class folders, or a file saved as "
        "CSV UTF-8."
    )
    try:
        with file.open("rb") as opened:
            start = opened.read(1024)
            # An array or a database given by mistake may be very large, so it is refused before the rest is read.
            if b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise refusal
            content = start + opened.read()
    except OSError as error:
        raise KitError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from None
    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])  # Excel on Windows saves plain CSV as cp1252
    text = decoded.unicode_markup or ""
    # Any other encoding would be the library's guess, and a wrong guess changes the labels.
    if decoded.original_encoding not in _ENCODINGS or decoded.contains_replacement_characters or "\0" in text:
        raise refusal
    return text


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_header(cells: list[str]) -> bool:
    names = set(map(_plain, cells))
    known = all(names.intersection(choices.split()) for choices in (_PATH_NAMES, f"{_LABEL_NAMES} task"))
    return known and not _is_data(cells)


def _is_data(cells: list[str], shortest: int = 2) -> bool:
    return len(cells) >= shortest and any(map(is_picture, cells))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not _is_data(cells) and not _is_header(cells)
