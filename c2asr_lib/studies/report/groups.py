"""Which runs are averaged, which share a table, and the words that tell them apart."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from ...config import KIT_BACKBONES, PRESETS, Config
from ...errors import KitError
from ...methods import METHODS
from ...store.comparing import draws_weights_by_seed, protocol_of, scored_tasks, starting_points
from ...store.identity import comparable, fingerprint, identity, own_images_digest, stream_key
from ...store.result import Result
from ...store.scan import Gap, Record
from ...store.sharing import known_paths, with_paths
from ...support.private_paths import last_part, paths_in, without_folders
from ...training.resolve import configure
from .paths import short_paths

# A table's title gives these, so its labels never need to.
TITLED = ("dataset", "scenario", "preset", "objective", "setting", "labelled_fraction", "evaluate_on")
_SCENARIOS = {"class": "", "domain": " by domain", "data": " in random shards"}


@dataclass
class Group:
    """Runs that differ only in their seed."""

    config: Config
    notes: tuple[str, ...] = ()  # on what they met, beyond their settings
    finished: dict[int, Record] = field(default_factory=dict)
    gaps: dict[int, Gap] = field(default_factory=dict)
    short: Mapping[str, str] = field(default_factory=dict)  # the report's name for each path
    folders: list[Path] = field(default_factory=list)  # of all its runs, even those that are not counted

    @property
    def results(self) -> list[Result]:
        return [record.result for record in self.finished.values() if record.result]

    @cached_property
    def digest(self) -> str:
        return _version(json.dumps([_experiment(self.config), self.notes]), 16)

    @property
    def is_imported(self) -> bool:
        return self.config.backbone not in KIT_BACKBONES

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Only those that the runs use."""
        return comparable(self.config)

    @cached_property
    def changes(self) -> dict[str, Any]:
        """The settings that are not what today's preset gives this method, less those that a title has words for."""
        usual = _usual_settings(self.config) | {"freeze_statistics": self.config.pretrained}
        changed = {key: value for key, value in self.settings.items() if usual.get(key, value) != value}
        hidden = {"method", "method_digest", "device", "pretrained", "backbone_weights", "extends"}
        hidden |= {"hold_out"} if self.config.hold_out == "consecutive" else set()  # even if its images are gone
        hidden |= {"backbone"} if self.is_imported else set()
        hidden |= {"tasks"} if self.config.scenario == "domain" else set()  # the dataset decides it
        return {key: value for key, value in changed.items() if key not in hidden}

    def shorten(self, text: str) -> str:
        return self.short.get(text) or last_part(text)

    def name_settings(self, settings: Mapping[str, Any]) -> str:
        short = {key: self.shorten(value) for key, value in settings.items() if isinstance(value, str)}
        return name_settings({**settings, **short})

    def name(self, key: str, names: Mapping[str, str]) -> str:
        return names.get(key) or self.shorten(key)

    @property
    def flags(self) -> list[str]:
        collapsed = [result.config.seed for result in self.results if result.collapsed]
        events = {"collapsed": collapsed}
        events |= {gap: [seed for seed in self.gaps if self.gaps[seed] == gap] for gap in get_args(Gap)}
        return [f"{event}: {name_seeds(seeds)}" for event, seeds in events.items() if seeds]


def _usual_settings(config: Config) -> dict[str, Any]:
    titled = {key: getattr(config, key) for key in TITLED if key != "preset"}
    method = config.method if config.method in METHODS else "finetune"
    stand_in = {"objective": "simclr"} if config.objective_digest else {}  # for a user's, which is never imported
    # A method has its own defaults even if the run's images are gone.
    on_the_presets_images = {key: value for key, value in titled.items() if key not in ("dataset", "scenario")}
    for changes in (titled, on_the_presets_images):
        with suppress(KitError):
            return configure(method, config.preset, changes | stand_in | {"device": "cpu"}).flat() | titled
    # A user's method, or another release, allowed what this one does not.
    return Config.parse({}).flat() | PRESETS.get(config.preset, {}) | titled | {"preset": config.preset}


def group_runs(records: Sequence[Record]) -> tuple[list[Group], list[str]]:
    """The groups, and a message for each seed that came up again. Data files that differ are a setting too."""
    groups: dict[tuple[str, tuple[str, ...]], Group] = {}
    records = _with_paths_of_the_others(records)
    repeats, images, others = [], _versions_of_images(records), _other_versions(records)
    for record in records:
        if record.result is None:
            continue
        on_data = (f"Data: {note}" for note in (*record.result.notes, *images.get(record.folder, ())))
        notes, seed = (*on_data, *others[record.folder]), record.config.seed
        group = groups.setdefault((_experiment(record.config), notes), Group(record.config, notes))
        group.folders.append(record.folder)
        first = group.finished.setdefault(seed, record)
        if first is not record and first.result:
            same = fingerprint(first.result) == fingerprint(record.result)
            if same:
                group.finished[seed] = replace(first, evaluations=first.evaluations + record.evaluations)
            repeats.append(
                f"{record.folder} repeats seed {seed} of {first.folder}{'' if same else ', with other scores'}, "
                "and is not counted."
            )
    _add_gaps(groups, records)
    short = short_paths(path for record in records for path in _paths_in(record))
    return [replace(group, notes=notes, short=short) for (_, notes), group in groups.items()], repeats


def _with_paths_of_the_others(records: Sequence[Record]) -> list[Record]:
    """A run that came without its paths joins those on data of that name. Its digests part them if they differ."""
    paths = known_paths(record.config for record in records)
    configs = [with_paths(record.config, paths) for record in records]
    return [
        replace(record, config=config, result=record.result and replace(record.result, config=config))
        for record, config in zip(records, configs, strict=True)
    ]


def _add_gaps(groups: dict[tuple[str, tuple[str, ...]], Group], records: Sequence[Record]) -> None:
    """A run without a result recorded nothing about its data, so its gap goes where runs on that dataset are."""
    versions: dict[str, list[Group]] = {}
    notes_beside: dict[tuple[str, str], tuple[str, ...]] = {}
    for (key, notes), group in groups.items():
        versions.setdefault(key, []).append(group)
        notes_beside.setdefault((group.config.dataset, group.config.backbone), notes)
    for folder, config, gap in ((record.folder, record.config, record.gap) for record in records if record.gap):
        key, notes = _experiment(config), notes_beside.get((config.dataset, config.backbone), ())
        for group in versions.get(key) or [groups.setdefault((key, notes), Group(config))]:
            group.folders.append(folder)
            if config.seed not in group.finished:
                group.gaps.setdefault(config.seed, gap)


def _experiment(config: Config) -> str:
    return identity(config).experiment


def _paths_in(record: Record) -> Iterator[str]:
    targets = [evaluation.protocol.target.dataset for evaluation in record.evaluations]
    return paths_in([record.config.model_dump(), targets])


def _other_versions(records: Sequence[Record]) -> dict[Path, list[str]]:
    """Notes for runs whose settings agree, but which did not start from one backbone or score the same tasks."""
    protocols: dict[str, dict[Path, Result]] = {}
    for record in records:
        if record.result:
            protocols.setdefault(json.dumps(protocol_of(record.config)), {})[record.folder] = record.result
    notes: dict[Path, list[str]] = {}
    for runs in protocols.values():
        results = list(runs.values())
        starts, by_seed = starting_points(results), draws_weights_by_seed(results)
        starts_differ = len(set(starts)) > 1
        scored: dict[tuple[str, ...], set[str]] = {}  # runs with other notes on their data are apart already
        for result in results:
            scored.setdefault(tuple(result.notes), set()).add(scored_tasks(result))
        for (folder, result), start in zip(runs.items(), starts, strict=True):
            own = notes[folder] = []
            if starts_differ:
                own.append(f"The backbone's code or weights changed between runs. These had version {_version(start)}.")
            if by_seed:
                own.append("The backbone's factory gave each seed other weights, so they may not all be pretrained.")
            if len(scored[tuple(result.notes)]) > 1:
                own.append(f"The tasks changed between runs. These scored version {_version(scored_tasks(result))}.")
    return notes


def _version(text: str, digits: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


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


def into_sections(groups: Sequence[Group]) -> list[list[Group]]:
    """Groups that were scored alike, with every section on test images before any on validation images."""
    sections: dict[str, list[Group]] = {}
    for group in sorted(groups, key=_order):
        key = json.dumps([[group.settings[key] for key in TITLED], protocol_of(group.config), group.notes])
        sections.setdefault(key, []).append(group)
    return list(sections.values())


def _order(group: Group) -> tuple[Any, ...]:
    config = group.config
    place = METHODS.index(config.method) if config.method in METHODS else len(METHODS)
    values = [(v, "") if isinstance(v, int | float) else (-1, str(v)) for _, v in sorted(group.settings.items())]
    section = (config.evaluate_on, config.preset, config.dataset, config.scorer, config.objective != "supervised")
    return (*section, config.objective, config.setting, config.labelled_fraction, place, config.method, values)


def title(section: Sequence[Group], names: Mapping[str, str] = {}) -> str:
    """What all the section's runs share: the stream, and any change to the preset."""
    first, config = section[0], section[0].config
    stream = first.name(config.dataset, names) + _SCENARIOS[config.scenario]
    parts = [f"{stream} after earlier tasks" if config.extends else stream, first.name(config.objective, names)]
    if config.scorer == "classifier" or config.setting == "task_free":
        parts.append(config.setting.replace("_", "-"))
    if config.labelled_fraction < 1:
        parts.append(f"{100 * config.labelled_fraction:g}% labelled")
    if first.is_imported:
        parts.append(_name_backbone(section))
    parts.append(f"{config.preset} preset")
    if shared := shared_changes(section):
        parts[-1] += f" with {first.name_settings(shared)}"
    return ("VALIDATION: " if config.evaluate_on == "valid" else "") + ", ".join(parts)


def _name_backbone(section: Sequence[Group]) -> str:
    """The network itself, and the earlier run or the file that its weights came from."""
    first, config = section[0], section[0].config
    names = (str(r.backbone.get("name")) for group in section for r in group.results if r.backbone)
    name = next(names, config.backbone)
    source = config.backbone_weights or (config.backbone if config.backbone != name else None)
    origin = f" from {first.shorten(source)}" if source else ""
    return f"{'pretrained' if config.pretrained else 'untrained'} {first.shorten(name)}{origin}"


def labels(section: Sequence[Group], names: Mapping[str, str] = {}) -> list[str]:
    """Each group's method, with each setting in which it departs from the preset or from the method's other lines."""
    shared, by_method = shared_changes(section), dict[str, list[dict[str, Any]]]()
    for group in section:
        by_method.setdefault(group.config.method, []).append(group.settings)
    varied = {method: _varied_keys(siblings, method in METHODS) for method, siblings in by_method.items()}

    def label(group: Group) -> str:
        method = group.config.method
        shown = {key: value for key, value in group.changes.items() if key not in shared}
        shown |= {key: value for key, value in group.settings.items() if key in varied[method]}
        return f"{group.name(method, names)} {group.name_settings(shown)}".strip()

    return list(map(label, section))


def _varied_keys(siblings: Sequence[Mapping[str, Any]], is_built_in: bool) -> set[str]:
    """The keys in which one method's lines differ, and which each line names.

    A built-in method's switch is not named at its usual value, nor is a key that is the same wherever it is used.
    We know neither of those of a user's method.
    """
    varied = set()
    for key in {key for settings in siblings for key in settings}:
        first, *others = (settings.get(key) for settings in siblings if key in settings or not is_built_in)
        if any(value != first for value in others) and not (is_built_in and isinstance(first, bool)):
            varied.add(key)
    return varied


def describe_runs(configs: Sequence[Config]) -> list[str]:
    short = short_paths(paths_in([config.model_dump() for config in configs]))
    groups = (Group(config, short=short) for config in configs)
    return [f"{labels([group])[0]}, {title([group])}" for group in groups]


def shared_changes(section: Sequence[Group]) -> dict[str, Any]:
    changes = {key: value for group in section for key, value in group.changes.items() if key in Config.model_fields}
    return {key: value for key, value in changes.items() if all(g.settings.get(key, value) == value for g in section)}


def name_settings(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={name_value(value)}" for key, value in settings.items())


def name_value(value: object) -> str:
    """As --set takes it, but for the folders of a path."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(without_folders(value))


def name_seeds(seeds: Iterable[int]) -> str:
    ordered = sorted(seeds)
    return f"seed{'s' * (len(ordered) > 1)} {', '.join(map(str, ordered))}"
