"""From a folder of runs to a verdict on each claim."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..config import PRESETS
from ..errors import KitError, look_up, notice
from ..evaluation.intervals import corrected_interval
from ..store.scan import find_records
from ..studies.report.groups import group_runs
from ..support.files import bundled
from .catalogue import CLAIMS, Claim
from .findings import Finding, Findings
from .matching import ArmRuns, matching_runs, shared_seeds


def verdict(more: Sequence[float], less: Sequence[float], comparisons: int = 1) -> str:
    """Does `more` exceed `less`? Entry i of each comes from the same seed."""
    if len(more) >= 3:
        low, high = corrected_interval(more, less, comparisons)
        if low > 0:
            return "holds"
        if high <= 0:
            return "does not hold"
    return "cannot tell at this scale"


def judge(folder: str | Path | None = None, presets: Sequence[str] | None = None) -> Findings:
    """Test every claim on the runs below `folder`, or on those that ship with the kit.

    presets: use only the runs at these presets.
    """
    root = bundled("data") / "results" if folder in (None, "") else Path(str(folder)).expanduser()
    if not root.is_dir():
        raise KitError(f"{root} is not a folder. Give the --out of a table or a sweep.")
    records, problems = find_records(root)
    groups, repeats = group_runs(records)
    if presets is not None:
        for preset in presets:
            look_up("preset", preset, PRESETS)
        groups = [group for group in groups if group.config.preset in presets]
    for message in (*problems, *repeats):
        notice(message)
    if not any(group.finished for group in groups):
        raise KitError(f"There is no finished run below {root}. Give the --out of a table or a sweep.")
    tests = [(claim, matching_runs(claim, groups)) for claim in CLAIMS]
    sizes = Counter(claim.family for claim, pairs in tests for _ in pairs)
    found = []
    for claim, pairs in tests:
        found += [_finding(claim, pair, sizes[claim.family]) for pair in pairs] or [Finding(claim)]
    return Findings(found)


def _finding(claim: Claim, pair: Sequence[ArmRuns], comparisons: int) -> Finding:
    seeds = shared_seeds(pair)
    more = [pair[0].values[seed] for seed in seeds]
    less = [pair[1].values[seed] if claim.less else 0.0 for seed in seeds]
    # The seeds that survive a divergence are no fair sample, so they give no verdict.
    diverged = any("diverged" in arm.group.gaps.values() for arm in pair)
    found = verdict([], []) if diverged else verdict(more, less, comparisons)
    return Finding(claim, [arm.group for arm in pair], more, less, found, comparisons)
