"""A picture of some images, each beside its nearest neighbours."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ...plots import image_rows
from ...store.pictures import decode_pictures
from ...support.text import printable
from .embedding import Embedding, Neighbour

_PER_ROW, _SIDE, _NAME_LENGTH = 8, 128, 20


def draw_neighbours(embedding: Embedding, neighbours: Mapping[Path, Sequence[Neighbour]]) -> Figure:
    """Each row starts with the image that was asked about."""
    rows, captions = {}, {}
    for query, nearest in neighbours.items():
        name = printable(query.name)
        name = name if len(name) <= _NAME_LENGTH else f"…{name[-_NAME_LENGTH:]}"
        for start in range(0, max(1, len(nearest)), _PER_ROW):
            shown = nearest[start : start + _PER_ROW]
            label = f"{name}\n{start + 1} to {start + len(shown)}" if len(nearest) > _PER_ROW else name
            while label in rows:  # files in different folders may have one name
                label = f" {label}"
            files = [query, *(embedding.root / path for path, _ in shown)]
            rows[label] = decode_pictures(files, _SIDE, embedding.encoder.design.pixel_range)
            captions[label] = ["query", *(f"{cosine:.3f}" for _, cosine in shown)]
    return image_rows(rows, "Nearest neighbours, with their cosines", captions)
