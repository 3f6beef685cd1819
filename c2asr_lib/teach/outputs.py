"""Tidying an executed notebook."""

import re
from typing import Any

import nbformat


def settle_progress_bars(notebook: nbformat.NotebookNode) -> None:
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
