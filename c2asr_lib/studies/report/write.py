"""Putting a report's four files into a folder."""

import io
from pathlib import Path

from ...support.files import writable_folder, write_atomically
from .content import Report
from .figure import draw
from .formats import as_csv, as_latex, as_markdown


def write_report(report: Report, out: Path, stem: str) -> list[Path]:
    folder, image = writable_folder(out), io.BytesIO()
    paths = [folder / f"{stem}.{suffix}" for suffix in ("md", "csv", "tex", "png")]
    for path, as_format in zip(paths, (as_markdown, as_csv, as_latex), strict=False):
        write_atomically(path, as_format(report))
    draw(report).savefig(image, format="png", dpi=120)
    write_atomically(paths[-1], image.getvalue())
    return paths
