"""A user's own images, in class folders or listed in a CSV file. docs/own-data.md describes both."""

from .outline import outline_of, reading_for
from .splitting import Survey, read_splits, survey_of

__all__ = ["Survey", "outline_of", "read_splits", "reading_for", "survey_of"]
