"""Results or arrays in, a figure out. Nothing here trains, and nothing needs a display."""

from .accuracy import accuracy_maps, comparison, curves, task_curves
from .arrays import correlations, descent_paths, gaps, lines, similarities
from .cost import leaderboard
from .diagrams import continuity_diagram, fast_slow_diagram, objectives_diagram, remedies_diagram
from .explorer import ScoredTask, stability_map
from .images import image_rows
from .overview import method_diagram
from .paired import intervals
from .slots import buffer_steps
from .stability import buffer_ranks, histograms, stability_scatter, stability_tsne

__all__ = [
    "ScoredTask",
    "accuracy_maps",
    "buffer_ranks",
    "buffer_steps",
    "comparison",
    "continuity_diagram",
    "correlations",
    "curves",
    "descent_paths",
    "fast_slow_diagram",
    "gaps",
    "histograms",
    "image_rows",
    "intervals",
    "leaderboard",
    "lines",
    "method_diagram",
    "objectives_diagram",
    "remedies_diagram",
    "similarities",
    "stability_map",
    "stability_scatter",
    "stability_tsne",
    "task_curves",
]
