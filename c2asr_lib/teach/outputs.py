"""Tidying an executed notebook."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # every lesson imports this module, and nbformat takes seconds to load
    from nbformat import NotebookNode

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def tidy(notebook: "NotebookNode") -> None:
    settle_progress_bars(notebook)
    keep_stills(notebook)


def keep_stills(notebook: "NotebookNode") -> None:
    """Leave each slider's still picture. Without its kernel, a stored widget would show as an error."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data.pop(WIDGET_VIEW, None)


def settle_progress_bars(notebook: "NotebookNode") -> None:
    """Keep only the last state of each bar, as a terminal would."""
    for cell in notebook.cells:
        outputs: list[Any] = []
        for output in cell.get("outputs", []):
            if output.output_type == "stream" and outputs and outputs[-1].get("name") == output.name:
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        for output in outputs:
            if output.output_type == "stream":
                output.text = re.sub(r"[^\n]*\r(?!\n)", "", output.text)
        if outputs:
            cell.outputs = outputs
