"""The papers' tables as data: which runs make each, and what was published for them. Nothing here trains."""

from .catalogue import TABLES, Figure, Row, Table, matrix_key
from .plan import PlannedRun, config_of, identity, keys_of, plan_table, with_later_keys

__all__ = [
    "TABLES",
    "Figure",
    "PlannedRun",
    "Row",
    "Table",
    "config_of",
    "identity",
    "keys_of",
    "matrix_key",
    "plan_table",
    "with_later_keys",
]
