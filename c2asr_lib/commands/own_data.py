"""`c2asr check-data`."""

from .arguments import Commands


def declare_check_data(commands: Commands) -> None:
    pass
