"""Showing figures in a notebook, alone or behind a slider."""

import base64
import html
import io
from collections.abc import Mapping

from matplotlib.figure import Figure

from .outputs import WIDGET_VIEW


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
    return png.getvalue()


def show_picture(png: bytes, description: str) -> None:
    from IPython.display import Image, display

    display(Image(png, alt=description))


def show_slider(label: str, frames: Mapping[str, bytes], start: str, description: str) -> None:
    """Where widgets cannot run, the same output shows the frame `start`."""
    import ipywidgets as widgets
    from IPython.display import Image, display

    slider = widgets.SelectionSlider(options=list(frames), value=start, description=label)
    slider.style.description_width, slider.layout.width = "initial", "30em"
    pictures = [widgets.HTML(_img(png, description)) for png in frames.values()]
    stack = widgets.Stack(pictures, selected_index=slider.index)
    # The browser swaps the frames by itself, so the slider answers at once even while the kernel trains.
    widgets.jslink((slider, "index"), (stack, "selected_index"))
    box = widgets.VBox([slider, stack])
    still, metadata = Image(frames[start], alt=description)._repr_mimebundle_()
    view = {WIDGET_VIEW: box._repr_mimebundle_()[WIDGET_VIEW], "text/plain": description}
    display(still | view, metadata=metadata, raw=True)


def _img(png: bytes, description: str) -> str:
    """The Image widget has no text for screen readers, and JupyterLab cannot draw one that has a tooltip."""
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" alt="{html.escape(description)}" style="max-width: 100%">'
