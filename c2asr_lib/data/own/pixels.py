"""The pixels of a user's dataset. They are decoded into the cache, and decoded again when any file changes."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
import PIL

from ...support.files import portable_name
from ...support.limits import check_memory
from ...support.text import printable
from ..on_disk import Stacked
from ..sources.cache import Cached, Contents, decode_once, in_parallel, progress_bar
from ..sources.decoder import BadImage, decode_as_shown, longer_side
from .listing import Entry, Listing, stamp_of

LARGEST_SIDE, SMALLEST_SIDE = 64, 8  # the largest is Tiny-ImageNet's, which the C²ASR paper trains on


class Pixels(NamedTuple):
    """One row for each entry of the listing, in its order."""

    array: Stacked  # uint8 [N, side, side, 3]; a bad file's row is black
    checksums: list[int]  # of each row's pixels
    faults: dict[int, str]  # what is wrong with each bad file, by its row


def decode_listing(dataset: Path, listing: Listing, image_size: int | None) -> Pixels:
    """Each task has its own entry in the cache, and a side that the other tasks' images cannot change."""
    largest, arrays, checksums, faults = max(LARGEST_SIDE, image_size or 0), [], list[int](), {}
    smallest = largest if listing.reading.kind == "tasks" else SMALLEST_SIDE
    for task, entries in groupby(listing.entries, lambda entry: entry.task):
        array, facts = _decode(dataset / task, list(entries), smallest, largest)
        faults |= {len(checksums) + row: fault for row, fault in facts["faults"]}
        checksums += facts["checksums"]
        arrays.append(array)
    return Pixels(Stacked(arrays or [np.empty((0, 0, 0, 3), np.uint8)]), checksums, faults)


def _decode(dataset: Path, entries: Sequence[Entry], smallest: int, largest: int) -> Cached:
    """At the median of the images' sides, within these bounds."""
    # These faults can pass without any change to the file, so they are looked for each time and are part of the key.
    unopenable = {row: fault for row, entry in enumerate(entries) if (fault := _why_unopenable(entry.path))}
    key = ascii((PIL.__version__, unopenable, [(entry.name, stamp_of(entry.path)) for entry in entries]))

    def check_room(side: int) -> None:
        what = f"The {len(entries):,} images of {printable(dataset)}, at {side} pixels,"
        check_memory(what, len(entries) * side * side * 3, "Fewer images, or a lower image_size, would need less.")

    def open_up() -> Contents:
        paths = [entry.path for row, entry in enumerate(entries) if row not in unopenable]
        side = largest if smallest == largest else max(smallest, min(largest, _median_side(paths)))
        check_room(side)
        facts: dict[str, Any] = {"checksums": [], "faults": []}
        return Contents(len(entries), side, _images(entries, side, unopenable, facts), facts)

    name = f"{portable_name(str(dataset))}_{'at' * (smallest == largest)}{largest}"
    array, facts = decode_once(name, key.encode(), open_up, keep_older=False)
    check_room(array.shape[1])
    return array, facts


def _why_unopenable(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each image would double the time)
    except FileNotFoundError:
        return "it is missing, or is a link that leads nowhere"
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    if not stat.S_ISREG(status.st_mode):
        return "it is not an ordinary file"
    if not status.st_size:
        return "it is empty"
    return None if os.access(path, os.R_OK) else "it cannot be read; check its permissions"


def _median_side(paths: Sequence[str]) -> int:
    """Reads only the headers, so that a dataset that is too large is refused before any decoding."""

    def side_of(path: str) -> int | None:
        with suppress(BadImage):  # decoding meets the same fault, and records it
            return longer_side(path)
        return None

    sides = progress_bar(in_parallel(side_of, paths), "Checking images", len(paths))
    return median_high([side for side in sides if side] or [0])


def _images(
    entries: Sequence[Entry], side: int, unopenable: dict[int, str], facts: dict[str, Any]
) -> Iterator[np.ndarray]:
    """Yield each entry's pixels, and add its checksum and any fault to `facts`."""
    black = np.zeros((side, side, 3), np.uint8)

    def image_and_fault(row: int) -> tuple[np.ndarray, str | None]:
        if row in unopenable:
            return black, unopenable[row]
        try:
            return decode_as_shown(entries[row].path, side), None
        except BadImage as fault:
            return black, str(fault)

    for row, (image, fault) in enumerate(in_parallel(image_and_fault, range(len(entries)))):
        facts["checksums"].append(int.from_bytes(hashlib.sha256(image.tobytes()).digest()[:7], "big"))
        if fault:
            facts["faults"].append((row, fault))
        yield image
