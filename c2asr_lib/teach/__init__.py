"""What the lessons need beyond the library."""

from .lesson import Lesson

__all__ = ["Lesson"]
