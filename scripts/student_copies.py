"""Student copies: the lessons with their exercises left blank, and no outputs."""

import ast
from pathlib import Path

import nbformat

from c2asr_lib.support.files import writable_folder, write_atomically


def blanked(source: str) -> str:
    """A function's signature and docstring, with a body that says it is still to be written."""
    (function,) = ast.parse(source).body
    if not isinstance(function, ast.FunctionDef) or not ast.get_docstring(function):
        raise ValueError(f"An exercise must be one function with a docstring, and not:\n{source}")
    kept = source.split("\n")[: function.body[0].end_lineno]
    return "\n".join([*kept, "    # Your code here, in place of the next line.", "    raise NotImplementedError"])


def student_copy(lesson: Path) -> str:
    """The text of the copy, for a folder one level below the lesson's."""
    notebook = nbformat.read(lesson, as_version=4)
    # What a run records, such as its widgets and the version of Python, would only make the copy go stale.
    notebook.metadata = {"kernelspec": notebook.metadata.get("kernelspec", {}), "language_info": {"name": "python"}}
    for cell in notebook.cells:
        tags = [tag for tag in cell.metadata.get("tags", []) if not tag.startswith("nbval")]
        cell.metadata = {"tags": tags} if tags else {}
        if cell.cell_type == "markdown":
            cell.source = cell.source.replace("](../", "](../../")
        elif cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
            if "exercise" in tags:
                cell.source = blanked(cell.source)
    return nbformat.writes(notebook) + "\n"


def sync_student_copies(lessons: Path, write: bool) -> list[str]:
    """The names of the copies in `lessons`/student that are stale or missing."""
    stale = []
    for lesson in sorted(lessons.glob("[0-9][0-9]_*.ipynb")):
        path, text = lessons / "student" / lesson.name, student_copy(lesson)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(lesson.name)
            if write:
                write_atomically(writable_folder(path.parent) / path.name, text)
    return stale
