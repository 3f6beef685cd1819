"""`c2asr grade`."""

from .arguments import Commands


def declare_grade(commands: Commands) -> None:
    pass
