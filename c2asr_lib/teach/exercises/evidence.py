"""Values as short text, for the lines that show a student what was given, expected and returned."""

from typing import Any

import numpy as np
from torch import Tensor

_LONGEST = 200


def show(value: Any) -> str:
    """The value as text. Floats are rounded, so that it reads the same on every machine."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return show(value.tolist())
    if isinstance(value, list | tuple):
        inside = ", ".join(map(show, value))
        return shortened(f"[{inside}]" if isinstance(value, list) else f"({inside})")
    if isinstance(value, float):
        return f"{value:z.4g}"
    return shortened(repr(value)) if isinstance(value, int | str | dict | set | None) else f"a {type(value).__name__}"


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
