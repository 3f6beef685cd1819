"""Marking one notebook's answers. This runs the student's code, so it belongs in a process of its own."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..checking import judge
from ..exercises import exercises_of
from ..exercises.evidence import shortened
from ..exercises.exercise import Exercise, Function
from .statements import Statement, needed_for, parse


class Mark(NamedTuple):
    verdict: str
    note: str = ""


def mark_answers(lesson: str, cells: Sequence[str]) -> Iterator[Mark]:
    """One mark for each of the lesson's exercises, in their order."""
    statements, errors = parse(cells)
    # As in the lesson, the kit's version stands in for any other exercise that has not passed.
    standing = {exercise.name: exercise.solution for exercise in exercises_of(lesson)}
    for exercise in exercises_of(lesson):
        name = exercise.name
        others = {other: function for other, function in standing.items() if other != name}
        mark, answer = _mark(exercise, statements, others)
        if mark.verdict != "passed":  # a later cell may be an experiment, or may reuse the name of a constant
            retried = _mark(exercise, _as_checked(name, statements), others)
            mark, answer = retried if retried[0].verdict == "passed" else (mark, answer)
        if answer and mark.verdict == "passed":
            standing[name] = exercise.fitted(answer)
        broken = [error for cell, error in errors.items() if re.search(rf"\bdef\s+{name}\b", cells[cell])]
        yield Mark("wrong", shortened(broken[-1])) if broken and not answer else mark


def _as_checked(name: str, statements: Sequence[Statement]) -> Sequence[Statement]:
    """The statements up to the cell that last checks the exercise or, if none does, that last defines it."""
    checks = [s.cell for s in statements if name in s.checks]
    definitions = [s.cell for s in statements if isinstance(s.node, ast.FunctionDef) and s.node.name == name]
    last = max(checks or definitions, default=-1)
    return [statement for statement in statements if statement.cell <= last]


def _mark(
    exercise: Exercise, statements: Sequence[Statement], others: Mapping[str, Function]
) -> tuple[Mark, Function | None]:
    namespace: dict[str, Any] = {"__name__": "__main__", **others}
    failures = []
    for statement in needed_for(exercise.name, statements, given=others):
        try:
            exec(statement.code, namespace)
        except (Exception, SystemExit) as error:
            failures.append(shortened(f"Code cell {statement.cell + 1} raised {type(error).__name__}: {error}"))
    if callable(answer := namespace.get(exercise.name)):
        verdict = judge(exercise, answer)
        note = " ".join([verdict.hint, *failures[:1]]) if verdict.status != "passed" else ""
        return Mark(verdict.status, note), answer
    if failures:
        return Mark("wrong", failures[0]), None
    is_there = any(exercise.name in statement.binds for statement in statements if statement.is_blank)
    return Mark("unsolved", "" if is_there else "The notebook does not define it."), None
