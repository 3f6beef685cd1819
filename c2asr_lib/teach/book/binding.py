"""The contents and the links between pages, made afresh from the pages that are in the folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat

from ...errors import KitError
from ...support.course import docs_pages
from ...support.files import writable_folder, write_atomically
from ...support.locks import waiting_for
from .pages import docs_page, fill, lesson_page

_MARK = '<meta name="generator" content="c2asr book 1">'  # as in page.html.j2; the number is the format's version


@dataclass(frozen=True)
class _Page:
    path: Path
    html: str

    @classmethod
    def read(cls, path: Path) -> "_Page":
        return cls(path, path.read_text(encoding="utf-8", errors="replace") if path.is_file() else "")

    @property
    def title(self) -> str:
        return self._first(r"<title>(.*?)</title>")

    @property
    def question(self) -> str:
        return self._first(r'<p id="question"><strong>The question\.</strong>\s*(.*?)</p>')

    def _first(self, pattern: str) -> str:
        found = re.search(pattern, self.html, re.DOTALL)
        return found[1] if found else ""


class Book:
    """Lessons may be added at different times, and by several processes at once."""

    def __init__(self, folder: Path) -> None:
        self.index = folder / "index.html"
        self._folder = folder
        self._docs = {folder / "docs" / f"{source.stem}.html": source for source in docs_pages()}
        for path in (self.index, *self._docs):
            if path.exists() and _MARK not in _Page.read(path).html:
                raise KitError(f"{path} is not the book's, and would be overwritten. Move it, or choose another --out.")

    def add(self, name: str, notebook: nbformat.NotebookNode) -> None:
        page = lesson_page(notebook, name)
        with self._rebinding():
            write_atomically(self._folder / f"{name}.html", page)
            writable_folder(self._folder / "docs")
            for path, source in self._docs.items():
                write_atomically(path, docs_page(source.read_text(encoding="utf-8"), source.stem))

    def remove(self, name: str) -> None:
        page = self._folder / f"{name}.html"
        if page.exists():
            with self._rebinding():
                page.unlink(missing_ok=True)

    @contextmanager
    def _rebinding(self) -> Iterator[None]:
        with waiting_for(self._folder / ".book.lock", "Choose a folder on another file system with --out."):
            yield
            lessons, docs = self._pages("[0-9][0-9]_*.html"), self._pages("docs/*.html")
            present = {lesson.path.name for lesson in lessons}
            padded = [None, *lessons, None]
            for previous, page, following in zip(padded, lessons, padded[2:], strict=False):
                turns = fill("turns", previous=previous, following=following, root="")
                write_atomically(page.path, _with_links(_with_turns(page.html, turns), present))
            for page in docs:
                write_atomically(page.path, _with_links(page.html, present))
            write_atomically(self.index, _with_links(fill("index", lessons=lessons, docs=docs), present))

    def _pages(self, pattern: str) -> list[_Page]:
        return [page for page in map(_Page.read, sorted(self._folder.glob(pattern))) if _MARK in page.html]


def _with_turns(html: str, turns: str) -> str:
    return re.sub(r'<nav class="turns".*?</nav>', lambda _: turns, html, flags=re.DOTALL)


def _with_links(html: str, present: set[str]) -> str:
    """A mention of a lesson is a link while that lesson has a page, and plain text otherwise."""

    def relink(match: re.Match[str]) -> str:
        href = f' href="{match["address"]}"' if match["page"] in present else ""
        return f'<a data-lesson="{match["address"]}"{href}>'

    return re.sub(r'<a data-lesson="(?P<address>(?:\.\./)?(?P<page>\w+\.html)[^"]*)"[^>]*>', relink, html)
