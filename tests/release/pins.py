"""What a release did, in a form that later code can be compared with.

`python tests/release/pins.py DIR` writes it from the code in this checkout. The folder beside this file was written
at release 63ca45c, and must never be written again. A later release that adds a format gets a folder of its own.
"""

import argparse
import itertools
import json
import lzma
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import torch

import c2asr_lib as cl
from c2asr_lib.cli import build_parser
from c2asr_lib.data import DATASETS
from c2asr_lib.methods import METHODS
from c2asr_lib.training.resolve import configure

# Three tasks of ten images, with two epochs of three steps each. The low rate keeps another processor's rounding small.
TINY_RUN = {"stop_after": 3, "train_per_class": 2, "test_per_class": 2, "epochs": 2, "batch_size": 4, "lr": 0.001}
TINY_RUN |= {"memory_size": 12, "width": 2, "projector_dim": 8, "image_size": 16, "knn_k": 3}
TINY_RUN |= {"displacement": 0, "patience": None, "seed": 7}
# Adam turns rounding into whole steps on a bias before BatchNorm, which a frozen copy then shows. SGD does not.
WITH_SGD = {"optimizer": "sgd", "lr": 0.0001}
OWN_SETTINGS = {
    "c2asr": WITH_SGD | {"stability_views": 2, "discriminator_hidden": 16, "discriminator_lr": 0.01},
    "pnn": WITH_SGD,
    "dualnet": {"slow_lr": 0.0003},
}
PAUSE_AT = 12  # inside the second task, where memories and teachers are in use

# Beside the plain request, the changes on which other defaults depend.
VARIATIONS = (
    {},
    {"setting": "task_free"},
    {"variant": "as_printed"},
    {"setting": "task_free", "variant": "as_printed"},
    {"setting": "task_free", "labelled_fraction": 0.25},
    {"evaluate_on": "valid"},
    {"epochs": 3, "width": 32, "stop_after": 2},
    {"objective": "byol"},
    {"objective": "supervised"},
)


def tiny_run(method, out, **options):
    return cl.run(method, out=out, progress=False, **TINY_RUN | OWN_SETTINGS.get(method, {}) | options)


def pause(method, out):
    polls = itertools.count(1)
    with suppress(cl.Paused):
        tiny_run(method, out, stop=lambda: next(polls) == PAUSE_AT)


def resolved(method, preset, changes):
    """The run's settings, or None if the kit refuses the request."""
    try:
        return configure(method, preset, changes).flat()
    except cl.KitError:
        return None


def requests():
    for method, preset, dataset in itertools.product(METHODS, ("lesson", "laptop", "paper"), (None, *DATASETS)):
        for changes in VARIATIONS:
            yield method, preset, changes | ({"dataset": dataset} if dataset else {})


def flags():
    """For each command, what its parser makes of each flag and each positional argument."""
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    return {
        name: {
            " ".join(action.option_strings) or f"argument {parser._get_positional_actions().index(action) + 1}": {
                "values": action.nargs,
                "required": action.required,
                "repeats": isinstance(action, argparse._AppendAction),
                "default": action.default.as_posix() if isinstance(action.default, Path) else action.default,
            }
            for action in parser._actions
        }
        for name, parser in commands.choices.items()
    }


def write(folder):
    folder.mkdir(parents=True)
    lines = (
        f" {json.dumps(command)}: {{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in own.items())
        for command, own in flags().items()
    )
    (folder / "flags.json").write_text("{\n" + "\n },\n".join(lines) + "\n }\n}\n", encoding="utf-8")
    settings = [[*request, resolved(*request)] for request in requests()]
    (folder / "settings.json.xz").write_bytes(lzma.compress(json.dumps(settings).encode()))
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(folder / "runs.tar.xz", "w:xz") as archive:
        for method in METHODS:
            pause(method, Path(scratch, "paused", method))
            tiny_run(method, Path(scratch, "finished", method))
        for path in sorted(Path(scratch).glob("*/*/*")):
            if path.suffix in (".pt", ".json"):
                archive.add(path, path.relative_to(scratch).as_posix())


if __name__ == "__main__":
    torch.set_num_threads(1)
    write(Path(sys.argv[1]))
