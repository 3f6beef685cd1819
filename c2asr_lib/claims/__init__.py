"""The papers' claims, and a verdict on each from a folder of runs. docs/claims.md gives the rule."""

from ..evaluation.intervals import corrected_interval, paired_interval
from .judging import judge, verdict

__all__ = ["corrected_interval", "judge", "paired_interval", "verdict"]
