"""`c2asr run` and `c2asr tune`."""

import argparse

from .arguments import Commands, add_command, add_run_flags, parse_seeds, parse_settings, say, settings_with_flags
from .signals import stop_on_signals


def declare_run(commands: Commands) -> None:
    command = add_command(
        commands,
        "run",
        "Train one method on one stream of tasks.",
        out="the folder for its result and encoder; an unfinished run there carries on",
    )
    add_run_flags(command)
    command.add_argument("--seed", metavar="N", help="the trial; default 0")
    command.add_argument("--tensorboard", action="store_true", help="write curves to DIR/tensorboard")
    command.add_argument(
        "--save-every",
        metavar="SECONDS",
        help="the time between checkpoints within a task; default 60, or more if saving is slow",
    )
    command.set_defaults(handler=run)


def run(args: argparse.Namespace) -> None:
    settings = settings_with_flags(args)

    from ..store.result import ENCODER_FILE, FILE_NAME, summary_table
    from ..training.run import run as run_method

    method, preset = settings.pop("method"), settings.pop("preset", "lesson")
    with stop_on_signals() as stop:
        result = run_method(
            method,
            preset,
            out=args.out,
            data_dir=settings.pop("data_dir", None),
            stop=stop,
            save_every=args.save_every,
            tensorboard=args.tensorboard,
            settings=settings,
        )
    print(summary_table([result]))
    print(f"\nThe result is in {args.out / FILE_NAME}")
    if result.encoder is not None:
        print(f"The encoder is in {args.out / ENCODER_FILE}")


def declare_tune(commands: Commands) -> None:
    command = add_command(
        commands, "tune", "Search a method's settings on validation data.", out="the folder for its runs"
    )
    add_run_flags(command)
    command.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B,C",
        help="the values to try for one key; may be repeated; default: the method's own grid",
    )
    command.add_argument(
        "--seeds", default="0,1,2", metavar="A,B,C", help="the trials of each candidate; default 0,1,2"
    )
    command.set_defaults(handler=tune)


def tune(args: argparse.Namespace) -> None:
    settings, seeds = settings_with_flags(args), parse_seeds(args.seeds)
    grid = {key: [v.strip() for v in text.split(",")] for key, text in parse_settings(args.grid, "--grid").items()}

    from ..studies.tuning import tune as search

    method, preset, data_dir = settings.pop("method"), settings.pop("preset", "lesson"), settings.pop("data_dir", None)
    with stop_on_signals() as stop:
        best = search(
            method, preset, settings, out=args.out, grid=grid, seeds=seeds, data_dir=data_dir, say=say, stop=stop
        )
    print("\nThe best on validation data:", *(f"--set {key}={value}" for key, value in best.changes.items()))
