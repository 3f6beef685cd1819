"""Which runs are averaged, which share a table, and the words that tell them apart."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from ...config import PRESETS, PROTOCOL, Config
from ...errors import KitError
from ...methods import METHODS
from ...store.identity import comparable, fingerprint, identity, own_images_digest, stream_key
from ...store.result import Result
from ...store.scan import Gap, Record
from ...training.resolve import configure

# A table's title gives these, so its labels never need to.
TITLED = ("dataset", "preset", "objective", "setting", "labelled_fraction", "evaluate_on")


@dataclass
class Group:
    """Runs that differ only in their seed."""

    config: Config
    data_notes: tuple[str, ...]
    finished: dict[int, Record] = field(default_factory=dict)
    gaps: dict[int, Gap] = field(default_factory=dict)

    @property
    def results(self) -> list[Result]:
        return [record.result for record in self.finished.values() if record.result]

    @cached_property
    def settings(self) -> dict[str, Any]:
        return comparable(self.config)

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The settings that are not what today's preset gives this method."""
        usual = _usual_settings(self.config)
        changed = {key: value for key, value in self.settings.items() if usual.get(key, value) != value}
        return {key: value for key, value in changed.items() if key not in ("method", "device")}

    @property
    def flags(self) -> list[str]:
        collapsed = [result.config.seed for result in self.results if result.collapsed]
        events = {"collapsed": collapsed}
        events |= {gap: [seed for seed in self.gaps if self.gaps[seed] == gap] for gap in get_args(Gap)}
        return [f"{event}: {name_seeds(seeds)}" for event, seeds in events.items() if seeds]


def _usual_settings(config: Config) -> dict[str, Any]:
    titled = {key: getattr(config, key) for key in TITLED if key != "preset"}
    try:
        method = config.method if config.method in METHODS else "finetune"
        return configure(method, config.preset, titled | {"device": "cpu", "scenario": config.scenario}).flat() | {
            "scenario": "class"
        }
    except KitError:  # a user's method, or another release, allowed what this one does not
        return Config.parse({}).flat() | PRESETS.get(config.preset, {}) | titled | {"preset": config.preset}


def group_runs(records: Sequence[Record]) -> tuple[list[Group], list[str]]:
    """The groups, and a message for each seed that came up again. Data files that differ are a setting too."""
    groups: dict[tuple[str, tuple[str, ...]], Group] = {}
    repeats, versions = [], _versions_of_images(records)
    for record in records:
        if record.result is None:
            continue
        notes, seed = (*record.result.notes, *versions.get(record.folder, ())), record.config.seed
        group = groups.setdefault((identity(record.config).experiment, notes), Group(record.config, notes))
        first = group.finished.setdefault(seed, record)
        if first is not record and first.result:
            same = fingerprint(first.result) == fingerprint(record.result)
            if same:
                group.finished[seed] = replace(first, evaluations=first.evaluations + record.evaluations)
            repeats.append(
                f"{record.folder} repeats seed {seed} of {first.folder}{'' if same else ', with other scores'}, "
                "and is not counted."
            )
    for config, gap in ((record.config, record.gap) for record in records if record.gap):
        key = identity(config).experiment
        alike = [group for (other, _), group in groups.items() if other == key]
        for group in alike or [groups.setdefault((key, _notes_beside(config, groups.values())), Group(config, ()))]:
            if config.seed not in group.finished:
                group.gaps.setdefault(config.seed, gap)
    return [replace(group, data_notes=notes) for (_, notes), group in groups.items()], repeats


def _versions_of_images(records: Sequence[Record]) -> dict[Path, list[str]]:
    """A note for each run on a user's images that changed between runs."""
    streams: dict[str, dict[Path, str]] = {}
    for record in records:
        if record.result and (version := own_images_digest(record.result)):
            streams.setdefault(stream_key(record.config), {})[record.folder] = version
    return {
        folder: [f"The images changed between runs. These runs met version {version[:8]}."]
        for versions in streams.values()
        if len(set(versions.values())) > 1
        for folder, version in versions.items()
    }


def _notes_beside(config: Config, groups: Iterable[Group]) -> tuple[str, ...]:
    """A run without a result recorded nothing about its data, so its gap goes where runs on that dataset are."""
    return next((group.data_notes for group in groups if group.config.dataset == config.dataset), ())


def into_sections(groups: Sequence[Group]) -> list[list[Group]]:
    """Groups that were scored alike, with every section on test images before any on validation images."""
    sections: dict[str, list[Group]] = {}
    for group in sorted(groups, key=_order):
        key = json.dumps([[group.settings[key] for key in (*TITLED, *PROTOCOL)], group.data_notes])
        sections.setdefault(key, []).append(group)
    return list(sections.values())


def _order(group: Group) -> tuple[Any, ...]:
    config = group.config
    place = METHODS.index(config.method) if config.method in METHODS else len(METHODS)
    values = [(v, "") if isinstance(v, int | float) else (-1, str(v)) for _, v in sorted(group.settings.items())]
    section = (config.evaluate_on, config.preset, config.dataset, config.scorer, config.objective != "supervised")
    return (*section, config.objective, config.setting, config.labelled_fraction, place, config.method, values)


def title(section: Sequence[Group]) -> str:
    """What all the section's runs share: the stream, and any change to the preset."""
    config = section[0].config
    parts = [config.dataset, config.objective]
    if config.scorer == "classifier" or config.setting == "task_free":
        parts.append(config.setting.replace("_", "-"))
    if config.labelled_fraction < 1:
        parts.append(f"{100 * config.labelled_fraction:g}% labelled")
    parts.append(f"{config.preset} preset")
    if shared := _shared_changes(section):
        parts[-1] += f" with {name_settings(shared)}"
    return ("VALIDATION: " if config.evaluate_on == "valid" else "") + ", ".join(parts)


def label(group: Group, section: Sequence[Group]) -> str:
    """The method, with each setting in which it departs from the preset or from its other lines."""
    shared = _shared_changes(section)
    shown = {key: value for key, value in group.changes.items() if key not in shared}
    siblings = [other.settings for other in section if other.config.method == group.config.method]
    for key, value in group.settings.items():
        # A built-in method's switch is not named at its usual value. We do not know a user's method's usual values.
        obvious = isinstance(value, bool) and group.config.method in METHODS and all(key in s for s in siblings)
        if not obvious and any(other.get(key) != value for other in siblings):
            shown[key] = value
    return f"{group.config.method} {name_settings(shown)}".strip()


def describe_run(config: Config) -> str:
    section = [Group(config, ())]
    return f"{label(section[0], section)}, {title(section)}"


def _shared_changes(section: Sequence[Group]) -> dict[str, Any]:
    changes = {key: value for group in section for key, value in group.changes.items() if key in Config.model_fields}
    return {key: value for key, value in changes.items() if all(group.settings[key] == value for group in section)}


def name_settings(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={name_value(value)}" for key, value in settings.items())


def name_value(value: object) -> str:
    """As --set takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def name_seeds(seeds: Iterable[int]) -> str:
    ordered = sorted(seeds)
    return f"seed{'s' * (len(ordered) > 1)} {', '.join(map(str, ordered))}"
