"""`c2asr bench`."""

import argparse
import json
import sys

from ..errors import KitError, look_up
from ..studies.bench.cases import CASES
from .arguments import DEVICE_HELP, Commands, add_parser


def declare_bench(commands: Commands) -> None:
    command = add_parser(commands, "bench", "Time the kit's steps beside the usual PyTorch loop.")
    command.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; default: all")
    command.add_argument("--device", default="cpu", help=f"{DEVICE_HELP}; default cpu")
    command.add_argument("--json", action="store_true", help="print every measurement as JSON, in place of the table")
    command.set_defaults(handler=bench)


def bench(args: argparse.Namespace) -> None:
    for name in args.cases:
        look_up("case", name, CASES)

    from ..studies.bench.compare import run_benchmark
    from ..studies.bench.table import as_markdown

    record = run_benchmark(dict.fromkeys(args.cases or CASES), args.device, lambda line: print(line, file=sys.stderr))
    print(json.dumps(record, indent=2) if args.json else as_markdown(record))
    if failed := [row["case"] for row in record["cases"] if row["status"] == "failed"]:
        raise KitError(f"Not every case was measured. To try again: c2asr bench {' '.join(failed)}")
