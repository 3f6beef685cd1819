"""Finding the handed-in notebooks, reading their code, and telling which lesson each one is."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import KitError, notice
from ...studies.report.escaping import one_line
from ...support.files import bundled
from ..exercises import EXERCISES, exercises_of

_SYSTEM_FOLDERS = {"__macosx", "__pycache__", "$recycle.bin", "system volume information", "lost+found"}
_ENDINGS = (".ipynb", ".ipynb.json", ".ipynb.txt")  # a browser may add the last two


def find_notebooks(folder: Path) -> list[Path]:
    def warn(error: OSError) -> None:
        notice(one_line(f"Cannot look inside {error.filename}: {error.strerror}."))

    found = []
    for parent, folders, files in os.walk(folder, onerror=warn):
        folders[:] = filter(_is_visible, folders)
        for name in filter(_is_visible, files):
            if name.lower().endswith(_ENDINGS):
                found.append(Path(parent, name))
            elif name.lower().endswith(".zip"):
                notice(one_line(f"{Path(parent, name)} was not opened. Unpack it if it holds notebooks to grade."))
    return sorted(found, key=lambda path: (path.as_posix().casefold(), path.as_posix()))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS


def read_code(path: Path) -> list[str]:
    """The source of each code cell. Outputs and metadata are never looked at, so they need not even be valid."""
    if not path.is_file():
        raise KitError("It is not a file. Is it a broken link?")
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell.get("source") or "") for cell in cells if cell.get("cell_type") == "code"]
    except OSError as error:
        raise KitError(f"It cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise KitError("It is damaged, or is not a notebook.") from None


def lesson_of(cells: Sequence[str]) -> str:
    """The lesson that the code names, or else the one whose exercises it comes nearest to defining."""
    code = "\n".join(cells)
    with_exercises = sorted({exercise.lesson for exercise in EXERCISES.values()})
    for name in re.findall(r"""\bLesson\(\s*["'](\w+)["']""", code):
        if name in with_exercises or (bundled("notebooks") / f"{name}.ipynb").exists():
            return name

    defined = set(re.findall(r"\bdef\s+(\w+)", code))

    def share(lesson: str) -> float:
        exercises = exercises_of(lesson)
        return sum(exercise.name in defined for exercise in exercises) / len(exercises)

    if not share(nearest := max(with_exercises, key=share)):
        raise KitError("It names no lesson, and defines none of the exercises.")
    return nearest
