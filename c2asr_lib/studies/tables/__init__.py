"""The papers' tables as data: which runs make each, and what was published for them. Nothing here trains."""

from .catalogue import TABLES, PaperRow, PaperTable, PublishedScore, matrix_key
from .plan import PlannedRun, config_of, keys_of, plan_table

__all__ = [
    "TABLES",
    "PaperRow",
    "PaperTable",
    "PlannedRun",
    "PublishedScore",
    "config_of",
    "keys_of",
    "matrix_key",
    "plan_table",
]
