"""What the encoder is trained to do within a task."""

from .barlow import BarlowTwins
from .base import Objective, Output, Views
from .byol import BYOL
from .moco import MoCo
from .simclr import SimCLR
from .simsiam import SimSiam
from .supervised import Supervised

OBJECTIVES: dict[str, type[Objective]] = {
    "simsiam": SimSiam,
    "byol": BYOL,
    "moco": MoCo,
    "simclr": SimCLR,
    "barlow": BarlowTwins,
    "supervised": Supervised,
}

__all__ = ["OBJECTIVES", "Objective", "Output", "Supervised", "Views"]
