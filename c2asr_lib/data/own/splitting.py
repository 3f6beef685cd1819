"""A user's dataset, decoded and divided into its splits."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from ...config import Config
from ...errors import KitError, notice
from ...support.hardware import derive_seed
from ...support.text import counted, printable
from ..batch import Batch, Splits
from ..sources.cache import batch_of
from .listing import Listing
from .outline import list_dataset, refusal
from .pixels import Pixels, decode_entries

_WORDS_FOR_NOTHING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "None", "-1", "unlabeled", "unlabelled")


@dataclass(frozen=True)
class Survey:
    """Everything that is known about a dataset, even one that cannot be used."""

    rows: dict[str, dict[str, list[int]]]  # of `array`, by class and then by split; good files only
    splits: set[str]  # those that the user made
    array: np.ndarray
    problems: list[str]
    bad_files: list[str]
    notes: list[str]
    remarks: list[str]

    @property
    def has_images(self) -> bool:
        return any(any(splits.values()) for splits in self.rows.values())

    def batch(self, split: str) -> Batch:
        parts = [rows[split] for rows in self.rows.values()]
        labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return batch_of(self.array, [row for part in parts for row in part], labels)


def survey_of(config: Config) -> Survey:
    source = Path(config.dataset)
    listing = list_dataset(source)
    entries, pixels = listing.entries, Pixels(np.empty((0, 0, 0, 3), np.uint8), [], {})
    if entries:
        pixels = decode_entries(source, entries, config.image_size)
    good = [row for row in range(len(entries)) if row not in pixels.faults]

    rows: dict[str, dict[str, list[int]]] = {name: {"train": [], "valid": [], "test": []} for name in listing.classes}
    for row in good:
        rows[entries[row].label][entries[row].split].append(row)
    if listing.splits == {"train"}:
        copies = Counter(pixels.checksums[row] for row in good)
        for splits in rows.values():
            pool = splits["train"]
            chosen = held_out([copies[pixels.checksums[row]] == 1 for row in pool], config.test_fraction)
            splits["test"] = [pool[position] for position in sorted(chosen)]
            splits["train"] = [row for position, row in enumerate(pool) if position not in chosen]

    return Survey(
        rows,
        listing.splits,
        pixels.array,
        problems=listing.problems or listing.shortfalls(entries[row] for row in good),
        bad_files=listing.bad_files + [f"{entries[row].name}: {fault}" for row, fault in pixels.faults.items()],
        notes=[*_describe(rows, pixels), *listing.notes, *_doubts(listing, config)] if good else [],
        remarks=listing.remarks,
    )


def read_splits(config: Config, classes: Sequence[str], scored: str, data_dir: Path | None) -> Splits:
    """`classes` are those that the run's settings were made for, and `scored` is the split that it scores."""
    source = Path(config.dataset)
    if data_dir is not None:
        notice(f"The dataset is given by its path, so it is not looked for in {data_dir}.")
    survey = survey_of(config)
    if survey.bad_files and not config.skip_bad_files:
        advice = (
            f"Mend or remove the {counted(len(survey.bad_files), 'bad file')}, or train with --set skip_bad_files=true."
        )
        raise refusal(source, survey.problems + survey.bad_files, advice)
    if survey.problems:
        raise refusal(source, survey.problems + survey.bad_files)
    if list(survey.rows) != list(classes):
        raise KitError(f"The classes of {printable(source)} have just changed. Run again.")
    skipped = [f"Skipped {counted(len(survey.bad_files), 'bad file')}, which `c2asr check-data` names."]
    return Splits(survey.batch("train"), survey.batch(scored), (*survey.notes, *skipped * bool(survey.bad_files)))


def held_out(unique: Sequence[bool], fraction: float) -> set[int]:
    """Choose a class's test images. One is taken from every 1 / `fraction` in a row, so they span the whole class.

    An image that is `unique` is preferred, because otherwise its copy would be trained on.
    """
    count, share = len(unique), Fraction(str(fraction))
    chosen = set()
    for run in range(min(count - 1, max(1, int(count * share + Fraction(1, 2))))):
        members = range(int(run / share), min(count, int((run + 1) / share)))
        candidates = [position for position in members if unique[position]] or members
        chosen.add(candidates[derive_seed("held out", run) % len(candidates)])
    return chosen


def _describe(rows: dict[str, dict[str, list[int]]], pixels: Pixels) -> list[str]:
    """Notes for the result. Reports never average runs whose notes differ, so these hold a checksum of the pixels."""
    content = [[[pixels.checksums[row] for row in part] for part in splits.values()] for splits in rows.values()]
    train, valid, test = ([checksum for part in split for checksum in part] for split in zip(*content, strict=True))
    digest = hashlib.sha256(repr(content).encode()).hexdigest()[:8]
    notes = [
        f"The dataset has {counted(len(rows), 'class')}, with {len(train):,} training and {len(test):,} test images, "
        f"stored at {pixels.array.shape[1]} pixels. Their checksum is {digest}."
    ]
    trained = set(train)
    if leaked := sum(checksum in trained for checksum in (*valid, *test)):
        notes.append(f"Identical to a training image, which flatters the scores: {counted(leaked, 'scored image')}.")
    return notes


def _doubts(listing: Listing, config: Config) -> list[str]:
    doubts = []
    if "test" in listing.splits and config.test_fraction != Config.model_fields["test_fraction"].default:
        doubts.append("The dataset has its own test split, so test_fraction does not apply.")
    spellings = Counter(name.casefold() for name in listing.classes)
    if alike := [name for name in listing.classes if spellings[name.casefold()] > 1]:
        doubts.append(f"Some classes differ only in their case, such as {alike[0]!r}. They are kept apart.")
    if gaps := [name for name in listing.classes if name in _WORDS_FOR_NOTHING]:
        doubts.append(f"{gaps[0]!r} is taken for a class. If it marks images without a label, remove them.")
    return doubts
