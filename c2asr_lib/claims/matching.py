"""Which of a folder's runs test a claim. Only their settings decide, never their scores."""

from collections.abc import Sequence
from itertools import product
from math import isclose
from statistics import fmean
from typing import Any, NamedTuple

from ..config import Config
from ..errors import KitError
from ..store.scan import Record
from ..store.usage import used_protocol, without_unused
from ..studies.report.groups import Group
from ..studies.report.quotes import is_papers_problem
from ..studies.tables import config_of
from ..support.private_paths import last_part
from ..training.resolve import configure
from .catalogue import Adapted, AnyArm, Arm, Claim, FrozenEncoder

_KIND = ("objective", "scorer", "setting", "labelled_fraction", "evaluate_on", "variant")
_SHARED = ("preset", "precision")
_COMPUTE_TOLERANCE = 0.01
_FEWEST_SEEDS = 3  # for a verdict


class ArmRuns(NamedTuple):
    group: Group
    values: dict[int, float]  # by seed
    departures: int  # from its preset's settings


def matching_runs(claim: Claim, groups: Sequence[Group]) -> list[tuple[ArmRuns, ...]]:
    """For each dataset, the runs of each arm. `paper` runs come before all others, and the claim's preset next.

    A preset that has too few seeds for a verdict never displaces one that has enough.
    """
    arms = [arm for arm in (claim.more, claim.less) if arm]
    candidates = product(*(_candidates(arm, claim.metric, groups) for arm in arms))
    pairs = [pair for pair in candidates if _compare(pair, claim)]
    decisive = [pair for pair in pairs if len(_seeds_tried(pair)) >= _FEWEST_SEEDS]
    presets = {pair[0].group.config.preset for pair in decisive or pairs}
    preset = next((name for name in ("paper", claim.preset, "retention", "laptop", "lesson") if name in presets), None)
    chosen: dict[str, tuple[ArmRuns, ...]] = {}
    for pair in sorted(pairs, key=lambda pair: (sum(arm.departures for arm in pair), -len(shared_seeds(pair)))):
        if (config := pair[0].group.config).preset == preset:
            chosen.setdefault(config.dataset, pair)
    return list(chosen.values())


def shared_seeds(pair: Sequence[ArmRuns]) -> list[int]:
    return sorted(set.intersection(*(set(arm.values) for arm in pair)))


def _seeds_tried(pair: Sequence[ArmRuns]) -> set[int]:
    """Those that diverged count too, or a divergence would choose the runs."""
    diverged = {seed for arm in pair for seed, gap in arm.group.gaps.items() if gap == "diverged"}
    return {*shared_seeds(pair), *diverged}


def _compare(pair: Sequence[ArmRuns], claim: Claim) -> bool:
    first, last = pair[0].group, pair[-1].group
    alike = all(first.settings[key] == last.settings[key] for key in _SHARED) and first.notes == last.notes
    ours, theirs = used_protocol(first.config), used_protocol(last.config)
    alike = alike and all(ours[key] == theirs[key] for key in ours.keys() - claim.contrasted)
    alike = alike and (first.config.lr == last.config.lr or not claim.is_ablation)
    return alike and bool(shared_seeds(pair)) and _equally_long(first, last)


def _equally_long(first: Group, last: Group) -> bool:
    """By their epochs, or else by the images that they pass backward."""
    if first.config.epochs == last.config.epochs:
        return True
    ours, theirs = _images_backward(first), _images_backward(last)
    return ours > 0 and isclose(ours, theirs, rel_tol=_COMPUTE_TOLERANCE)


def _images_backward(group: Group) -> int:
    """Zero for runs that did not count them."""
    result = next(iter(group.finished.values())).result
    assert result
    return result.total_images_backward or 0


def _candidates(arm: AnyArm, metric: str, groups: Sequence[Group]) -> list[ArmRuns]:
    found = []
    for group in groups:
        if group.config.method == arm.method and (departures := _departures(arm, group)) is not None:
            values = {seed: _read(record, metric) for seed, record in group.finished.items()}
            found.append(ArmRuns(group, {s: value for s, value in values.items() if value is not None}, departures))
    return found


def _departures(arm: AnyArm, group: Group) -> int | None:
    """How many of the group's settings are not the arm's usual ones, or None if it cannot stand for the arm."""
    config = group.config
    if isinstance(arm, FrozenEncoder):
        return 0 if (config.backbone, config.pretrained, config.evaluate_on) == (arm.backbone, True, "test") else None
    if (usual := _usual_on_pacs(arm, config) if isinstance(arm, Adapted) else _usual(arm, config)) is None:
        return None
    wanted = {key: value for key, value in usual.flat().items() if key not in ("seed", "device")}
    return sum(group.settings.get(key, value) != value for key, value in wanted.items())


def _usual_on_pacs(arm: Adapted, config: Config) -> Config | None:
    """The method's settings at `adapt`, if the run can stand for the arm. Its images may be gone, and are not named."""
    met = (last_part(config.dataset), config.scenario, config.pretrained, config.evaluate_on, config.extends)
    is_the_test = met == (arm.dataset, "domain", True, "test", None)
    return configure(arm.method, "adapt", {"device": "cpu"}) if is_the_test else None


def _usual(arm: Arm, config: Config) -> Config | None:
    """The arm's settings at this run's preset, if the run can stand for it. It may differ only in other numbers."""
    if not is_papers_problem(config) or arm.only_at not in (None, config.preset):
        return None
    try:
        usual = config_of(
            arm.row(config.dataset), config.preset, {"dataset": config.dataset, "scenario": "class", "device": "cpu"}
        )
    except KitError:
        return None
    actual, wanted = without_unused(config.flat(), config), usual.flat()
    if any(actual.get(key, wanted[key]) != wanted[key] for key in (*_KIND, *arm.changes)):
        return None
    if any(_switch(actual.get(key, wanted[key])) != _switch(wanted[key]) for key in ("memory_size", *usual.settings)):
        return None
    return None if config.scorer == "classifier" and (config.epochs > 1) != (usual.epochs > 1) else usual


def _switch(value: Any) -> Any:
    """A weight or a count of zero turns a part off."""
    return value if isinstance(value, bool | str) else value != 0


def _read(record: Record, metric: str) -> float | None:
    assert record.result
    if metric.startswith("rho_"):
        per_task = [entry[metric] for entry in record.result.diagnostics if metric in entry]
        return fmean(per_task) if per_task else None
    if hasattr(record.result, metric):
        value: float | None = getattr(record.result, metric)
        return value
    # A partial copy of a dataset leaves notes, and is not the paper's test.
    whole = (score for score in record.evaluations if not score.protocol.notes and metric != record.config.dataset)
    return next((score.knn_accuracy for score in whole if score.protocol.target.dataset == metric), None)
