"""`c2asr sweep`."""

from .arguments import Commands


def declare_sweep(commands: Commands) -> None:
    pass
