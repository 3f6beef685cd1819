"""The `c2asr` command's arguments. Nothing heavy is imported here, so that --help answers at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import __version__, commands
from .errors import KitError

# Written out, because the registries import PyTorch. A test keeps them complete.
_METHODS = (
    "the C²ASR paper's c2asr, finetune, multitask, lump, cassle, si, der, pnn, agem or gss, "
    "or the DualNet paper's dualnet, er, derpp, ctn or offline"
)
_OBJECTIVES = "simsiam, byol, moco, barlow or supervised"
_DATASETS = "digits_fashion, cifar10, cifar100, tinyimagenet, mnist, fashion_mnist, svhn, miniimagenet or core50"
_PRESETS = "lesson (the default; a minute or two), laptop (ten minutes) or paper (for CUDA)"
_TABLES = (
    "the C²ASR paper's c2asr-1, c2asr-2, c2asr-3 or c2asr-4, the DualNet supplement's dualnet-2 or dualnet-3, "
    "or DualNet's comparisons dualnet-online or dualnet-semi"
)
_DEVICES = "auto, cpu, cuda, cuda:N or mps"
_DATA_DIR = "where the dataset is; default: download it if possible"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="c2asr", description="Continual self-supervised learning with C²ASR.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_parser(name: str, summary: str) -> argparse.ArgumentParser:
        # Without abbreviations, a flag added later cannot break a script.
        return subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    def add_command(name: str, summary: str, out: str) -> argparse.ArgumentParser:
        command = add_parser(name, summary)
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
        command.add_argument("--data-dir", metavar="DIR", help=_DATA_DIR)
        command.add_argument("--device", help=f"{_DEVICES}; default: the preset's")

    run = add_command("run", "Train one method on one stream of tasks.", out="the folder for its result and encoder")
    add_run_flags(run)
    run.add_argument("--seed", metavar="N", help="the trial; default 0")
    run.set_defaults(handler=commands.run)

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
    tune.set_defaults(handler=commands.tune)

    evaluate = add_parser("evaluate", "Score a finished run's encoder on another dataset.")
    evaluate.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="the run's folder; the scores go there too")
    evaluate.add_argument("--dataset", required=True, metavar="NAME", help=_DATASETS)
    evaluate.add_argument("--data-dir", metavar="DIR", help=_DATA_DIR)
    evaluate.add_argument("--device", default="auto", help=f"{_DEVICES}; default: auto")
    evaluate.add_argument("--no-probe", action="store_true", help="score by kNN only, without the linear probe")
    evaluate.set_defaults(handler=commands.evaluate)

    table = add_command("table", "Reproduce one of the papers' tables.", out="the folder for its runs and report")
    table.add_argument("name", metavar="NAME", help=_TABLES)
    table.add_argument("--preset", help=_PRESETS + "; the times are for one run")
    table.add_argument("--seeds", metavar="A,B,C", help="the trials; default: as many as the paper has, from 10 up")
    table.add_argument("--dataset", metavar="NAME", help="default: the preset's, or at paper all of the table's")
    table.add_argument("--data-dir", metavar="DIR", help="where the datasets are; default: download them if possible")
    table.add_argument("--device", help=f"{_DEVICES}; default: the preset's")
    table.add_argument("--dry-run", action="store_true", help="check the settings and list the runs")
    table.set_defaults(handler=commands.table)

    report = add_parser("report", "Summarise stored runs beside the papers' figures.")
    report.add_argument("dir", type=Path, metavar="DIR", help="a folder that holds runs, at any depth")
    report.add_argument("--out", type=Path, metavar="DIR", help="the folder for the report; default: the same one")
    report.set_defaults(handler=commands.report)

    notebooks = add_command(
        "notebooks",
        "Run lessons through papermill.",
        out="the folder for executed notebooks, HTML and figures",
    )
    notebooks.add_argument("lessons", nargs="*", metavar="NN", help="lesson numbers, such as 03; default: all")
    notebooks.set_defaults(handler=commands.notebooks)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy console may lack ² and –
    args = build_parser().parse_args(arguments)
    try:
        args.handler(args)
    except BrokenPipeError:  # as after `| head`; the redirection keeps the final flush quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KitError, OSError) as error:
        print(f"c2asr: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, KitError) else 1
    except KeyboardInterrupt:
        print("c2asr: interrupted", file=sys.stderr)
        return 130
    return 0
