"""`c2asr notebooks` and `c2asr init`."""

import argparse

from .arguments import (
    Commands,
    add_command,
    parse_settings,
    say,
)


def declare_notebooks(commands: Commands) -> None:
    command = add_command(
        commands,
        "notebooks",
        "Run lessons through papermill.",
        out="the folder for executed notebooks, HTML and figures",
    )
    command.add_argument("lessons", nargs="*", metavar="NN", help="lesson numbers, such as 03; default: all")
    command.set_defaults(handler=notebooks)


def notebooks(args: argparse.Namespace) -> None:
    settings = parse_settings(args.set)

    from ..teach.batch_run import run_lessons

    folder = run_lessons(args.lessons, args.out, settings, say=say)
    print(f"\nThe executed notebooks, their HTML and their figures are in {folder}")


def declare_init(commands: Commands) -> None:
    pass
