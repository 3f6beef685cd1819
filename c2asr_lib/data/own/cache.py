"""The decoded images of a user's dataset. After a change, only the files that changed are decoded again."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
import PIL

from ...support.files import portable_name
from ...support.limits import check_memory
from ...support.text import printable
from ..sources.decoded import Contents, counting, decode_latest, in_parallel
from ..sources.decoder import BadImage, decode_as_shown, longer_side
from .listing import Entry

LARGEST_SIDE, SMALLEST_SIDE = 64, 8  # as Tiny-ImageNet, the largest that the C²ASR paper trains on

_FORMAT = 1  # raise it when the same file would decode to other pixels


class Decoded(NamedTuple):
    """Row by row, in the order of the entries."""

    array: np.ndarray  # uint8 [N, side, side, 3]; a bad file's row is black
    checksums: list[int]  # of the pixels
    faults: dict[int, str]


def decode_entries(source: Path, entries: Sequence[Entry], image_size: int | None) -> Decoded:
    largest = max(LARGEST_SIDE, image_size or 0)
    unopened: dict[int, str] = {}
    stamps = []
    for row, entry in enumerate(entries):
        try:
            stamps.append(_stamp(entry))
        except BadImage as fault:
            stamps.append(_checksum(ascii((entry.name, fault)).encode()))
            unopened[row] = str(fault)

    def check_room(side: int) -> None:
        what = f"The {len(entries):,} images of {printable(source)}, at {side} pixels,"
        check_memory(what, len(entries) * side * side * 3, "Fewer images, or a lower image_size, would need less.")

    def open_up(earlier: tuple[np.ndarray, Any] | None) -> Contents:
        work = _Decoding(entries, stamps, unopened, earlier)
        side = max(SMALLEST_SIDE, min(largest, work.typical_side()))
        check_room(side)
        return Contents(len(entries), side, work.images(side), work.facts)

    key = hashlib.sha256(np.array(stamps, "<u8").tobytes()).hexdigest()[:16]
    array, facts = decode_latest(f"{portable_name(str(source))}_{largest}", key, open_up)
    check_room(array.shape[1])
    return Decoded(array, facts["checksums"], dict(facts["faults"]))


class _Decoding:
    def __init__(
        self,
        entries: Sequence[Entry],
        stamps: list[int],
        faults: dict[int, str],
        earlier: tuple[np.ndarray, Any] | None,
    ) -> None:
        self.entries, self.faults = entries, dict(faults)
        self.old_array = earlier[0] if earlier else np.empty((0, 0))
        self.old: dict[str, Any] = earlier[1] if earlier else {"stamps": [], "faults": []}
        old_faults = dict(self.old["faults"])
        old_rows = {stamp: row for row, stamp in enumerate(self.old["stamps"]) if row not in old_faults}
        self.old_rows = [old_rows.get(stamp) for stamp in stamps]
        self.facts: dict[str, Any] = {"stamps": stamps, "sides": [], "checksums": [], "faults": []}

    def typical_side(self) -> int:
        """Reads only headers, so that a limit is met before any decoding."""
        with counting("Checking images", len(self.entries)) as bar:
            for side in in_parallel(self.side_of, range(len(self.entries))):
                self.facts["sides"].append(side)
                bar.update()
        return median_high([side for side in self.facts["sides"] if side] or [0])

    def side_of(self, row: int) -> int:
        if (old_row := self.old_rows[row]) is not None:
            return int(self.old["sides"][old_row])
        try:
            return 0 if row in self.faults else longer_side(self.entries[row].path)
        except BadImage as fault:
            self.faults[row] = str(fault)
            return 0

    def images(self, side: int) -> Iterator[np.ndarray]:
        for image in in_parallel(lambda row: self.image_of(row, side), range(len(self.entries))):
            self.facts["checksums"].append(_checksum(image.tobytes()))
            yield image
        self.facts["faults"] = sorted(self.faults.items())

    def image_of(self, row: int, side: int) -> np.ndarray:
        if (old_row := self.old_rows[row]) is not None and self.old_array.shape[1] == side:
            return np.array(self.old_array[old_row])
        if row not in self.faults:
            try:
                return decode_as_shown(self.entries[row].path, side)
            except BadImage as fault:
                self.faults[row] = str(fault)
        return np.zeros((side, side, 3), np.uint8)


def _stamp(entry: Entry) -> int:
    """Changes with the file. A copying tool can restore the modification time, but not the change time."""
    try:
        status = os.stat(entry.path)  # noqa: PTH116 (a Path for each image would double the time)
    except FileNotFoundError:
        raise BadImage("it is missing, or is a link that leads nowhere") from None
    except OSError as error:
        raise BadImage(f"it cannot be read ({error.strerror})") from None
    if not stat.S_ISREG(status.st_mode):
        raise BadImage("it is not an ordinary file")
    if not status.st_size:
        raise BadImage("it is empty")
    if not os.access(entry.path, os.R_OK):
        raise BadImage("it cannot be read; check its permissions")
    identity = entry.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return _checksum(ascii((_FORMAT, PIL.__version__, *identity)).encode())


def _checksum(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:7], "big")
