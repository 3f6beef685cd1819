"""The `c2asr` command. Heavy imports wait until a command needs them, so that --help answers at once."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .errors import KitError

# Keys with a flag of their own. `--set` reaches them too.
_RUN_FLAGS = ("method", "preset", "seed", "objective", "dataset", "device", "data_dir")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="c2asr", description="Continual self-supervised learning with C²ASR.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, out: str) -> argparse.ArgumentParser:
        # Without abbreviations, a flag added later cannot break a script.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument("--out", required=True, type=Path, metavar="DIR", help=out)
        command.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="change one setting, such as epochs=5; may be repeated; docs/settings.md lists the keys",
        )
        return command

    run = add_command("run", "Train one method on one stream of tasks.", out="the folder for result.json")
    run.add_argument("--method", required=True, help="c2asr, finetune or multitask")
    run.add_argument("--preset", help="lesson (the default; a minute or two), laptop (ten minutes) or paper (for CUDA)")
    run.add_argument("--seed", metavar="N", help="the trial; default 0")
    run.add_argument("--objective", help="simsiam or barlow; default: the preset's")
    run.add_argument("--dataset", metavar="NAME", help="digits_fashion or cifar10; default: the preset's")
    run.add_argument("--data-dir", metavar="DIR", help="where the dataset is; default: download it to your cache")
    run.add_argument("--device", help="auto, cpu, cuda, cuda:N or mps; default: the preset's")
    run.set_defaults(handler=_run)

    notebooks = add_command(
        "notebooks",
        "Run lessons through papermill.",
        out="the folder for executed notebooks, HTML and figures",
    )
    notebooks.add_argument("lessons", nargs="*", metavar="NN", help="lesson numbers, such as 03; default: all")
    notebooks.set_defaults(handler=_notebooks)
    return parser


def _parse_settings(pairs: list[str]) -> dict[str, str]:
    """Values stay text here. Config converts them, by each key's declared type."""
    settings = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise KitError(f"--set {pair} is not of the form key=value, as in --set epochs=5.")
        settings[key] = value
    return settings


def _run(args: argparse.Namespace) -> None:
    settings = _parse_settings(args.set)
    for key in _RUN_FLAGS:
        value = getattr(args, key)
        if value is not None and settings.setdefault(key, value) != value:
            raise KitError(f"{key} is given twice, as {value} and as {settings[key]}. Keep one.")

    from .experiments import run
    from .results import FILE_NAME, summary_table

    method, preset = settings.pop("method"), settings.pop("preset", "lesson")
    result = run(method, preset, out=args.out, data_dir=settings.pop("data_dir", None), settings=settings)
    print(summary_table([result]))
    print(f"\nThe result is in {args.out / FILE_NAME}")


def _notebooks(args: argparse.Namespace) -> None:
    settings = _parse_settings(args.set)

    from .teach.batch_run import run_lessons

    folder = run_lessons(args.lessons, args.out, settings, say=lambda line: print(line, flush=True))
    print(f"\nThe executed notebooks, their HTML and their figures are in {folder}")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy console may lack ² and –
    args = build_parser().parse_args(arguments)
    try:
        args.handler(args)
    except (KitError, OSError) as error:
        print(f"c2asr: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, KitError) else 1
    except KeyboardInterrupt:
        print("c2asr: interrupted", file=sys.stderr)
        return 130
    return 0
