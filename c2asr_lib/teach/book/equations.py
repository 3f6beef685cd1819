"""TeX as pictures, so that a page needs no script, no network and no maths font."""

import base64
import html
import re
from collections.abc import Callable

import ziamath

from ...errors import notice

_SIZE = 20  # pixels to the em, while drawing
_CODE_OR_TEX = re.compile(
    r"(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)"
    r"|\\."
    r"|\$\$(?P<display>.+?)\$\$"
    r"|\$(?P<inline>(?:[^$`\\\n]|\\.|\n(?!\n))+)\$(?P<stop>[.,;:?)]*)",
    re.DOTALL,
)
# Where ziamath reads or spaces a command otherwise than TeX does.
_MENDS = {
    r"\\(mathbb|mathcal|mathbf|mathrm) +(\w)": r"\\\1{\2}",
    r"(?<=[\w}]) *(?=\\operatorname|\\sum)": r"\\,",
    r"(?<=[=,]) *-": r"\\text{−}",
    r"(\\operatorname\{\w+\}(?:_\w|_\{[^{}]*\})?) +(?=\w|\\text)": r"\1\\,",
}


def with_equations(markdown: str, to_html: Callable[[str], str]) -> str:
    """Equations are lifted out first, as in JupyterLab, because Markdown would misread their `|`, `_` and `*`."""
    equations = []

    def lift(match: re.Match[str]) -> str:
        if not (match["display"] or match["inline"]):
            return match[0]
        equations.append(_display(match["display"]) if match["display"] else _inline(match["inline"], match["stop"]))
        return f"⟦{len(equations) - 1}⟧"

    page = to_html(_CODE_OR_TEX.sub(lift, markdown))
    for number, equation in enumerate(equations):
        page = page.replace(f"⟦{number}⟧", equation)
    return page


def _inline(tex: str, stop: str) -> str:
    """The punctuation after it stays on its line."""
    return f'<span class="unbroken">{_picture(tex, inline=True)}{stop}</span>'


def _display(tex: str) -> str:
    tag = re.search(r"\\tag\{([^{}]*)\}", tex)
    picture = _picture(tex.replace(tag[0], "") if tag else tex, inline=False)
    number = f'<span class="tag">({html.escape(tag[1])})</span>' if tag else ""
    return f'<span class="equation"><span class="wide">{picture}</span>{number}</span>'


def _picture(tex: str, inline: bool) -> str:
    mended = tex = " ".join(tex.split())
    for pattern, replacement in _MENDS.items():
        mended = re.sub(pattern, replacement, mended)
    try:
        drawing = ziamath.Latex(mended, size=_SIZE, inline=inline)
        _, top, width, height = map(float, drawing.svgxml().attrib["viewBox"].split())
        svg = base64.b64encode(drawing.svg().encode()).decode()
    except Exception:  # bad TeX fails in many ways, and must not cost a finished lesson its page
        notice(f"The page shows this equation as it was typed, because it could not be typeset: {tex}")
        return f"<code>{html.escape(tex)}</code>"
    # The drawing's origin is on the baseline.
    style = f"width: {width / _SIZE:.3f}em; vertical-align: {-(top + height) / _SIZE:.3f}em"
    return f'<img class="tex" alt="{html.escape(tex)}" style="{style}" src="data:image/svg+xml;base64,{svg}">'
