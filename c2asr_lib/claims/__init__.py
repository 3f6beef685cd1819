"""The papers' claims, and a verdict on each from a folder of runs. docs/claims.md gives the rule."""

from ..evaluation.intervals import paired_interval
from .judging import judge, verdict

__all__ = ["judge", "paired_interval", "verdict"]
