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

# Written out, because the registries import PyTorch. A test keeps them complete.
_METHODS = (
    "the C²ASR paper's c2asr, finetune, multitask, lump, cassle, si, der, pnn, agem or gss, "
    "or the DualNet paper's dualnet, er, derpp, ctn or offline"
)
_OBJECTIVES = "simsiam, byol, moco, barlow or supervised"
_DATASETS = "digits_fashion, cifar10, cifar100, tinyimagenet, mnist, fashion_mnist, svhn, miniimagenet or core50"
_PRESETS = "lesson (the default; a minute or two), laptop (ten minutes) or paper (for CUDA)"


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

    def add_run_flags(command: argparse.ArgumentParser) -> None:
        command.add_argument("--method", required=True, help=_METHODS)
        command.add_argument("--preset", help=_PRESETS)
        command.add_argument("--objective", help=f"{_OBJECTIVES}; default: the preset's")
        command.add_argument("--dataset", metavar="NAME", help=f"{_DATASETS}; default: the preset's")
        command.add_argument("--data-dir", metavar="DIR", help="where the dataset is; default: download it if possible")
        command.add_argument("--device", help="auto, cpu, cuda, cuda:N or mps; default: the preset's")

    run = add_command("run", "Train one method on one stream of tasks.", out="the folder for result.json")
    add_run_flags(run)
    run.add_argument("--seed", metavar="N", help="the trial; default 0")
    run.set_defaults(handler=_run)

    tune = add_command("tune", "Search a method's settings on validation data.", out="the folder for its runs")
    add_run_flags(tune)
    tune.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B,C",
        help="the values to try for one key; may be repeated; default: the method's own grid",
    )
    tune.add_argument("--seeds", default="0,1,2", metavar="A,B,C", help="the trials of each candidate; default 0,1,2")
    tune.set_defaults(handler=_tune)

    notebooks = add_command(
        "notebooks",
        "Run lessons through papermill.",
        out="the folder for executed notebooks, HTML and figures",
    )
    notebooks.add_argument("lessons", nargs="*", metavar="NN", help="lesson numbers, such as 03; default: all")
    notebooks.set_defaults(handler=_notebooks)
    return parser


def _parse_settings(pairs: list[str], flag: str = "--set") -> dict[str, str]:
    """Values stay text here. Config converts them, by each key's declared type."""
    settings = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise KitError(f"{flag} {pair} is not of the form key=value, as in {flag} epochs=5.")
        settings[key] = value
    return settings


def _settings_with_flags(args: argparse.Namespace) -> dict[str, str]:
    settings = _parse_settings(args.set)
    for key in _RUN_FLAGS:
        value = getattr(args, key, None)
        if value is not None and settings.setdefault(key, value) != value:
            raise KitError(f"{key} is given twice, as {value} and as {settings[key]}. Keep one.")
    return settings


def _parse_seeds(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(seed) for seed in text.split(",")))
    except ValueError:
        raise KitError(f"--seeds {text} is not a list of whole numbers, as in --seeds 0,1,2.") from None


def _say(line: str) -> None:
    print(line, flush=True)


def _run(args: argparse.Namespace) -> None:
    settings = _settings_with_flags(args)

    from .experiments import run
    from .results import FILE_NAME, summary_table

    method, preset = settings.pop("method"), settings.pop("preset", "lesson")
    result = run(method, preset, out=args.out, data_dir=settings.pop("data_dir", None), settings=settings)
    print(summary_table([result]))
    print(f"\nThe result is in {args.out / FILE_NAME}")


def _tune(args: argparse.Namespace) -> None:
    settings, seeds = _settings_with_flags(args), _parse_seeds(args.seeds)
    grid = {key: [v.strip() for v in text.split(",")] for key, text in _parse_settings(args.grid, "--grid").items()}

    from .tuning import tune

    method, preset, data_dir = settings.pop("method"), settings.pop("preset", "lesson"), settings.pop("data_dir", None)
    best = tune(method, preset, settings, out=args.out, grid=grid, seeds=seeds, data_dir=data_dir, say=_say)
    print("\nThe best on validation data:", *(f"--set {key}={value}" for key, value in best.changes.items()))


def _notebooks(args: argparse.Namespace) -> None:
    settings = _parse_settings(args.set)

    from .teach.batch_run import run_lessons

    folder = run_lessons(args.lessons, args.out, settings, say=_say)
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
