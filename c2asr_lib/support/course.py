"""The lessons and docs that ship with the kit, and copying them out. Only the standard library is needed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from ..errors import KitError
from .files import bundled, writable_folder

Outcome = Literal["copied", "same", "kept"]

_HOLDS_ANSWERS = "teaching.md"
_LINK = re.compile(r"\[(?P<text>[^\[\]]*)\]\((?P<path>[\w./-]+\.(?:md|ipynb))(?P<fragment>#[^)\s]*)?\)")


def bundled_lessons(student: bool = False) -> list[Path]:
    return sorted((bundled("notebooks") / ("student" if student else "")).glob("[0-9][0-9]_*.ipynb"))


def docs_pages() -> list[Path]:
    return sorted(bundled("docs").glob("*.md"))


def copy_course(folder: Path, student: bool) -> dict[Path, Outcome]:
    """Put the lessons in `folder` and the docs below it. Whatever already has one of their names stays as it is."""
    lessons = bundled_lessons(student)
    if not lessons:
        raise KitError(f"The lessons are missing from {bundled('notebooks')}. Install the kit again.")
    docs = [page for page in docs_pages() if not (student and page.name == _HOLDS_ANSWERS)]
    folder = writable_folder(folder)
    docs_folder = writable_folder(folder / "docs")
    places = {path.name: folder / path.name for path in lessons} | {path.name: docs_folder / path.name for path in docs}
    outcomes = {}
    for source in (*lessons, *docs):
        place = places[source.name]
        outcomes[place] = _create(place, _relinked(source.read_text(encoding="utf-8"), place, places).encode())
    return outcomes


def _relinked(text: str, place: Path, places: Mapping[str, Path]) -> str:
    """Links lead to the copies. A link to something that is not copied becomes plain text."""

    def relink(link: re.Match[str]) -> str:
        target = places.get(PurePosixPath(link["path"]).name)
        if target is None:
            return link["text"]
        return f"[{link['text']}]({Path(os.path.relpath(target, place.parent)).as_posix()}{link['fragment'] or ''})"

    return _LINK.sub(relink, text)


def _create(path: Path, content: bytes) -> Outcome:
    if path.is_symlink():  # Windows would write through one that dangles
        return _compare(path, content)
    try:
        file = path.open("xb")  # refuses even a file that appeared a moment ago
    except OSError:
        if not path.exists():
            raise
        return _compare(path, content)
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # or the next attempt would keep half a file as someone's work
        raise
    return "copied"


def _compare(path: Path, content: bytes) -> Outcome:
    return "same" if path.is_file() and os.access(path, os.R_OK) and path.read_bytes() == content else "kept"
