"""Handed-in notebooks in, one CSV of verdicts out."""

from .sheet import grade_folder

__all__ = ["grade_folder"]
