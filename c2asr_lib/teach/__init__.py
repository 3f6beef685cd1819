"""What the lessons need beyond the library."""

from .checking import check
from .lesson import Lesson

__all__ = ["Lesson", "check"]
