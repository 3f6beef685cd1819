"""A report as plain text, Markdown, CSV and LaTeX. In each, a user's words stay words."""

import csv
import io
import re
import textwrap

from ..tables import PublishedScore
from .content import Block, Line, Measured, Report, printable

LEGEND = (
    "Scores are in percent. Measured: the mean ± sample deviation (divisor n − 1) of n runs that differ only in seed. "
    "Quoted: as the paper prints it. A dash is undefined, not measured or not published."
)
_CSV_COLUMNS = (
    *("table", "kind", "dataset", "preset", "objective", "evaluate_on", "method", "row", "metric", "origin"),
    *("mean", "deviation", "count", "source", "flags", "notes"),
)
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # after \\ or \item they are options; ` is a ligature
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


def as_text(report: Report) -> str:
    parts = []
    for block in report.blocks:
        rows = [list(map(printable, row)) for row in _grid(block)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligns = _alignment(block, "<", ">")
        lines = [
            "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True)).rstrip()
            for row in rows
        ]
        parts.append("\n".join([_wrapped(block.title), "", *lines, "", *map(_wrapped, block.notes)]).rstrip())
    return "\n\n".join([*parts, _wrapped(LEGEND), *(printable(f"Left out: {text}") for text in report.left_out)])


def as_markdown(report: Report) -> str:
    parts = ["# Report", LEGEND]
    for block in report.blocks:
        metrics, origins, *body = _grid(block)
        header = [f"{metric}, {origin}" if metric else origin for metric, origin in zip(metrics, origins, strict=True)]
        rows = [map(markdown_text, header), _alignment(block, "---", "--:"), *(map(markdown_text, row) for row in body)]
        parts += [f"## {markdown_text(block.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        parts += map(markdown_text, block.notes)
    if report.left_out:
        parts += ["## Left out", *map(markdown_text, report.left_out)]
    return "\n\n".join(parts) + "\n"


def as_latex(report: Report) -> str:
    """A fragment to \\input. It needs no package, and has no floats, of which a long report would have too many."""
    parts = [rf"\noindent {_latex(LEGEND)}"]
    for block in report.blocks:
        rows = [" & ".join(map(_latex, row)) + r" \\" for row in _grid(block)]
        begin = rf"\noindent\begin{{tabular}}{{{''.join(_alignment(block, 'l', 'r'))}}}"
        table = [begin, r"\hline", *rows[:2], r"\hline", *rows[2:], r"\hline", r"\end{tabular}"]
        parts += [rf"\bigskip\noindent\textbf{{{_latex(block.title)}}}\par\nopagebreak\smallskip", "\n".join(table)]
        parts += [rf"\smallskip\noindent{{\footnotesize {_latex(note)}\par}}" for note in block.notes]
    parts += [rf"\bigskip\noindent Left out: {_latex(text)}" for text in report.left_out]
    return "\n\n".join(parts) + "\n"


def as_csv(report: Report) -> str:
    """One line per figure. What is undefined has an empty mean."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for block in report.blocks:
        config = block.config
        where = (block.title, block.kind, config.dataset, config.preset, config.objective, config.evaluate_on)
        for line in block.lines:
            for column in block.columns:
                figures = [("measured", *(line.measured.get(column) or (None, None, 0)), "", "; ".join(line.flags))]
                if column in line.quoted:
                    figures.append(("quoted", *line.quoted[column], None, line.source, ""))
                for figure in figures:
                    cells = (*where, line.method, line.label, column, *figure, " ".join(block.notes))
                    writer.writerow(no_formula(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue()


def _grid(block: Block) -> list[list[str]]:
    """Two rows of headings, then the lines."""
    columns = _columns(block)
    rows = [["", "", *(name for name, _ in columns), ""], ["", "n", *(origin for _, origin in columns), "flags"]]
    for line in block.lines:
        cells = (
            _measured(line, name) if origin == "measured" else _show(line.quoted.get(name)) for name, origin in columns
        )
        rows.append([line.label, line.count, *cells, "; ".join(line.flags)])
    return rows if _is_flagged(block) else [row[:-1] for row in rows]


def _columns(block: Block) -> list[tuple[str, str]]:
    columns = []
    for name in block.columns:
        if block.has_measured(name) or block.kind == "scores":
            columns.append((name, "measured"))
        if block.has_quoted(name):
            columns.append((name, "quoted"))
    return columns


def _is_flagged(block: Block) -> bool:
    return any(line.flags for line in block.lines)


def _alignment(block: Block, left: str, right: str) -> list[str]:
    return [left, *[right] * (1 + len(_columns(block))), *[left] * _is_flagged(block)]


def _measured(line: Line, column: str) -> str:
    value = line.measured.get(column)
    return _show(value) + (f" (n={value.runs})" if value and value.runs != len(line.seeds) else "")


def _show(value: Measured | PublishedScore | None) -> str:
    if value is None:
        return "–"
    return f"{value.mean:z.2f}" + ("" if value.deviation is None else f" ± {value.deviation:.2f}")


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), 120, break_on_hyphens=False, break_long_words=False)


def markdown_text(text: str) -> str:
    """Escapes whatever could be markup, a link or a formula. An underscore inside a word is none of these."""
    inline = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    escaped = re.sub(inline, lambda match: f"\\{match[0]}", printable(text).strip())
    return re.sub(r"^(\d*)([-+.)])(?= |-)", r"\1\\\2", escaped)  # at the start of a line, a list or a rule


def _latex(text: str) -> str:
    apart = re.split(r"(?<=-)(?=-)", printable(text))  # two hyphens would become a dash
    return "{}".join("".join(_LATEX.get(character, character) for character in part) for part in apart)


def no_formula(text: str) -> str:
    """A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
