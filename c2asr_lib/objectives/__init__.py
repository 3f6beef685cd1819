"""What the encoder is trained to do within a task."""

from .barlow import BarlowTwins
from .base import Objective, Output
from .simsiam import SimSiam

OBJECTIVES: dict[str, type[Objective]] = {"simsiam": SimSiam, "barlow": BarlowTwins}

__all__ = ["OBJECTIVES", "Objective", "Output"]
