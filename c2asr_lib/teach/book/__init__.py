"""Executed lessons and the docs as linked pages, which show offline."""

from .binding import Book as Book
