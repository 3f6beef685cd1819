"""A user's own images: in folders, listed in a CSV file, or passed from Python. docs/own-data.md describes each."""

from .outline import outline_of, reading_for
from .splitting import Survey, survey_of, usable_survey

__all__ = ["Survey", "outline_of", "reading_for", "survey_of", "usable_survey"]
