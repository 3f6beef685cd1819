"""Results or arrays in, a matplotlib Figure out. Nothing here trains, and nothing needs a display."""

from .accuracy import accuracy_maps, comparison, curves, task_curves
from .diagrams import continuity_diagram
from .images import image_rows
from .stability import buffer_ranks, histograms, stability_scatter, stability_tsne

__all__ = [
    "accuracy_maps",
    "buffer_ranks",
    "comparison",
    "continuity_diagram",
    "curves",
    "histograms",
    "image_rows",
    "stability_scatter",
    "stability_tsne",
    "task_curves",
]
