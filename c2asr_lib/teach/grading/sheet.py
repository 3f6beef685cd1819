"""Grading a folder, one notebook to a row."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ... import __version__
from ...errors import KitError
from ...studies.report.escaping import csv_text, one_line
from ...support.files import write_atomically
from ..exercises import EXERCISES, exercises_of
from .handed_in import find_notebooks, lesson_of, read_code
from .marking import Mark
from .process import mark_in_process


@dataclass(frozen=True)
class GradeRow:
    notebook: str
    lesson: str = ""
    marks: dict[str, Mark] = field(default_factory=dict)
    problem: str = ""

    @property
    def passed(self) -> int:
        return sum(mark.verdict == "passed" for mark in self.marks.values())


def grade_folder(folder: Path, out: Path, timeout: float, say: Callable[[str], None]) -> list[GradeRow]:
    paths = find_notebooks(folder)
    if not paths:
        raise KitError(f"There is no .ipynb file in {folder} or below it. Name the folder that holds the notebooks.")
    rows = []
    for path in paths:
        rows.append(row := _grade(path, path.relative_to(folder).as_posix(), timeout))
        score = f"{row.lesson}, {row.passed} of {len(row.marks)}" if row.lesson else "not graded"
        say(one_line(f"{row.notebook}: {score}. {row.problem}".rstrip()))
    write_atomically(out, _as_csv(rows).encode("utf-8-sig"))  # without the mark, Excel garbles accented names
    return rows


def _grade(path: Path, name: str, timeout: float) -> GradeRow:
    try:
        cells = read_code(path)
        lesson = lesson_of(cells)
    except KitError as error:
        return GradeRow(name, problem=str(error))
    exercises = [exercise.name for exercise in exercises_of(lesson)]
    marks, stopped = mark_in_process(lesson, cells, timeout) if exercises else ([], "")
    problem = f"{stopped}, at {exercises[len(marks)]}." if stopped else ""
    marks += [Mark("not checked")] * (len(exercises) - len(marks))
    return GradeRow(name, lesson, dict(zip(exercises, marks, strict=True)), problem)


def _as_csv(rows: Sequence[GradeRow]) -> str:
    exercises = [name for name in EXERCISES if any(name in row.marks for row in rows)]
    table: list[Sequence[object]] = [
        ("notebook", "lesson", "passed", "total", "problem", *exercises, "notes", "kit_version")
    ]
    for row in rows:
        score = (row.passed, len(row.marks)) if row.lesson else ("", "")
        verdicts = (row.marks[name].verdict if name in row.marks else "" for name in exercises)
        notes = " | ".join(f"{name}: {mark.note}" for name, mark in row.marks.items() if mark.note)
        table.append((row.notebook, row.lesson, *score, row.problem, *verdicts, notes, __version__))
    return csv_text(table, quoting=csv.QUOTE_NONNUMERIC)
