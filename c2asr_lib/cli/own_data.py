"""`c2asr check-data`."""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import KitError
from ..support.files import writable_folder, write_atomically
from .arguments import Commands, add_parser, add_set_flag, parse_settings

if TYPE_CHECKING:
    from ..data import Batch

_SHEET_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def declare_check_data(commands: Commands) -> None:
    command = add_parser(commands, "check-data", "Check your own images, without training.")
    command.add_argument("path", metavar="PATH", help="a folder of images, or a CSV file that lists them")
    command.add_argument("--json", action="store_true", help="print the classes, the tasks and the problems as JSON")
    command.add_argument(
        "--contact-sheet", type=Path, metavar="FILE", help="draw some images of each class into this PNG or PDF file"
    )
    add_set_flag(command, "tasks=3")
    command.set_defaults(handler=check_data)


def check_data(args: argparse.Namespace) -> None:
    settings, sheet = parse_settings(args.set), args.contact_sheet and args.contact_sheet.expanduser()
    if not args.path or "dataset" in settings:
        raise KitError("Give the folder or the CSV file once, as PATH.")
    if sheet:
        if sheet.suffix.lower() not in _SHEET_SUFFIXES or sheet.is_dir():
            raise KitError(f"--contact-sheet {sheet} must be a file that ends in {', '.join(_SHEET_SUFFIXES)}.")
        writable_folder(sheet.parent)

    from ..config import Config
    from ..data.own.check import examine

    findings = examine(Config.parse(settings | {"dataset": Path(args.path)}))
    print(json.dumps(findings.as_dict()) if args.json else findings.as_text(), flush=True)
    if sheet and (strips := findings.strips()):
        _draw_sheet(strips, sheet)
        print(f"The contact sheet is in {sheet}", file=sys.stderr if args.json else sys.stdout)
    if count := len(findings.problems):
        raise KitError(f"The dataset has {count:,} problem{'s' * (count > 1)}.")


def _draw_sheet(strips: "dict[str, tuple[Batch, Batch]]", path: Path) -> None:
    from ..plots.images import contact_sheet

    picture = io.BytesIO()
    contact_sheet(strips).savefig(picture, format=path.suffix[1:].lower(), bbox_inches="tight")
    write_atomically(path, picture.getvalue())
