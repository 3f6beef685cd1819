"""The flags that several commands share, and how their values are read."""

import argparse
from pathlib import Path
from typing import TypeAlias

from ..errors import KitError
from ..methods import METHODS

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

# Written out, because the registries import PyTorch. A test keeps them complete.
OBJECTIVE_HELP = "simsiam, byol, moco, simclr, barlow, vicreg or supervised, or your own file.py:Name"
DATASET_HELP = (
    "digits_fashion, cifar10, cifar100, tinyimagenet, mnist, fashion_mnist, svhn, miniimagenet or core50, "
    "or the path of your own folder of class folders or CSV file"
)
PRESET_HELP = (
    "lesson (the default, and the quickest), laptop (larger, but still for a CPU), "
    "retention (for a CPU, to compare methods at equal compute), paper (for CUDA), "
    "or adapt (a pretrained encoder, for your own images)"
)
DEVICE_HELP = "auto, cpu, cuda, cuda:N or mps"
DATA_DIR_HELP = "where the dataset is; default: download it if possible"


# Keys with a flag of their own. `--set` reaches them too.
_RUN_FLAGS = ("method", "preset", "seed", "objective", "dataset", "device", "data_dir")


def add_parser(commands: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    # Without abbreviations, a flag added later cannot break a script.
    return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)


def add_command(commands: Commands, name: str, summary: str, out: str) -> argparse.ArgumentParser:
    command = add_parser(commands, name, summary)
    command.add_argument("--out", required=True, type=Path, metavar="DIR", help=out)
    add_set_flag(command, "epochs=5")
    return command


def add_set_flag(command: argparse.ArgumentParser, example: str) -> None:
    command.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"change one setting, such as {example}; may be repeated; docs/settings.md lists the keys",
    )


def add_run_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("--method", required=True, help=f"one of {', '.join(METHODS)}, or your own file.py:Name")
    command.add_argument("--preset", help=PRESET_HELP)
    command.add_argument("--objective", help=f"{OBJECTIVE_HELP}; default: the preset's")
    command.add_argument("--dataset", metavar="NAME|PATH", help=f"{DATASET_HELP}; default: the preset's")
    command.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
    command.add_argument("--device", help=f"{DEVICE_HELP}; default: the preset's")


def parse_settings(pairs: list[str], flag: str = "--set") -> dict[str, str]:
    """Values stay text here. Config converts them, by each key's declared type."""
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise KitError(f"{flag} {pair} is not of the form key=value, as in {flag} epochs=5.")
        if settings.setdefault(key, value) != value and flag != "--set":  # a later --set wins, as in a shell alias
            raise KitError(f"{flag} names {key} twice. Give all its values at once, as in {flag} {key}=A,B,C.")
        settings[key] = value
    return settings


def settings_with_flags(args: argparse.Namespace) -> dict[str, str]:
    settings = parse_settings(args.set)
    for key in _RUN_FLAGS:
        value = getattr(args, key, None)
        if value is not None and settings.setdefault(key, value) != value:
            raise KitError(f"{key} is given twice, as {value} and as {settings[key]}. Keep one.")
    return settings


def parse_seeds(text: str) -> list[int]:
    try:
        return list(dict.fromkeys(int(seed) for seed in text.split(",")))
    except ValueError:
        raise KitError(f"--seeds {text} is not a list of whole numbers, as in --seeds 0,1,2.") from None


def say(line: str) -> None:
    print(line, flush=True)
