"""What the course needs beyond the library: the `Lesson` object, exercises, batch runs, the book and grading."""

from .checking import check
from .lesson import Lesson

__all__ = ["Lesson", "check"]
