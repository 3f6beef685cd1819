"""What was found for each claim, and how a notebook or a page shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..errors import KitError, look_up, unknown
from ..evaluation.intervals import corrected_interval
from ..store.result import Result
from ..studies.report.escaping import markdown_text
from ..studies.report.groups import Group, name_value, shared_changes
from ..studies.tables import TABLES, PaperRow, config_of
from ..support.private_paths import last_part
from .catalogue import METRICS, Arm, Claim

_SCALE = {
    "dataset": "Dataset",
    "train_per_class": "Training images a class",
    "image_size": "Pixels a side",
    "backbone": "Network",
    "width": "Its width",
    "objective": "Objective",
    "epochs": "Epochs a task",
    "optimizer": "Optimiser",
    "memory_size": "Stored images",
}
_UNSET = {"train_per_class": "all", "image_size": "as stored"}


@dataclass(frozen=True)
class Finding:
    claim: Claim
    groups: Sequence[Group] = ()  # the runs of each arm
    more: Sequence[float] = ()  # by seed, of the arm that the claim puts higher
    less: Sequence[float] = ()
    verdict: str = "no records"
    comparisons: int = 1  # the tests in its family, for which its interval is corrected

    @property
    def differences(self) -> list[float]:
        return [a - b for a, b in zip(self.more, self.less, strict=True)]

    def rows(self, with_our_changes: bool = True) -> list[PaperRow]:
        dataset = self.groups[0].config.dataset if self.groups else ""
        arms = [arm for arm in (self.claim.more, self.claim.less) if isinstance(arm, Arm)]
        return [(arm if with_our_changes else replace(arm, changes={})).row(dataset) for arm in arms]

    @property
    def quoted(self) -> float | None:
        """The difference between the paper's means, where it prints both."""
        figures = [row.figures.get(self.claim.metric) for row in self.rows()]
        return figures[0].mean - figures[1].mean if len(figures) == 2 and figures[0] and figures[1] else None


class Findings:
    """A notebook displays it as a table, and `print` gives that table's Markdown."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._findings = list(findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._findings)

    def about(self, *topics: str) -> "Findings":
        known = dict.fromkeys(finding.claim.topic for finding in self)
        for topic in topics:
            if topic not in known:
                raise unknown("topic", topic, known)
        return Findings([finding for finding in self if finding.claim.topic in topics])

    def on(self, *metrics: str) -> "Findings":
        for metric in metrics:
            look_up("metric", metric, METRICS)
        return Findings([finding for finding in self if finding.claim.metric in metrics])

    def verdicts(self) -> list[str]:
        return [finding.verdict for finding in self]

    def differences(self) -> dict[str, list[float]]:
        """For each claim that has records, its difference on each seed."""
        return {self._label(finding): finding.differences for finding in self if finding.groups}

    def comparisons(self) -> dict[str, int]:
        """For each claim that has records, the number of tests that its interval is corrected for."""
        return {self._label(finding): finding.comparisons for finding in self if finding.groups}

    def quoted(self) -> dict[str, float]:
        return {self._label(finding): finding.quoted for finding in self if finding.quoted is not None}

    def results(self) -> dict[str, list[Result]]:
        """The runs behind these claims, named by their method and by any changed setting that they do not all share."""
        groups = list({group.digest: group for finding in self for group in finding.groups}.values())
        shared = shared_changes(groups)

        def name(group: Group) -> str:
            own = {key: value for key, value in group.changes.items() if key not in shared}
            return ", ".join(filter(None, [group.config.method, group.name_settings(own)]))

        names = list(map(name, groups))
        if len(set(names)) < len(names):
            raise KitError("These claims rest on several experiments. Choose those of one with .about(topic).")
        return {name: group.results for name, group in zip(names, groups, strict=True)}

    def scale(self) -> str:
        """A Markdown table of how the runs differ in size from the paper's."""
        tested = [finding for finding in self if finding.groups and finding.rows()]
        if not tested:
            return "No records."
        ours = [group.config for finding in tested for group in finding.groups]
        published = [row for finding in tested for row in finding.rows(with_our_changes=False)]
        in_a_paper = {row.method for table in TABLES.values() for row in table.rows}
        theirs = [config_of(row, "paper", {"device": "cpu"}) for row in published if row.method in in_a_paper]
        lines = [["Scale", "The paper", "These runs"]]
        for key, label in _SCALE.items():
            columns = ([getattr(config, key) for config in configs] for configs in (theirs, ours))
            names = ([_UNSET[key] if value is None else name_value(value) for value in column] for column in columns)
            lines.append([label, *(markdown_text(", ".join(dict.fromkeys(column))) for column in names)])
        return _table(lines)

    def __str__(self) -> str:
        lines = [["Claim", "Quoted", "Measured", "Corrected interval", "Seeds", "Tests", "Verdict"]]
        for finding in self:
            digits = 2 if finding.claim.metric.startswith("rho_") else 1
            measured, interval = (fmean(finding.differences) if finding.groups else None), "–"
            if len(finding.more) > 1:
                ends = corrected_interval(finding.more, finding.less, finding.comparisons)
                interval = " to ".join(_signed(end, digits) for end in ends)
            flags = dict.fromkeys(flag for group in finding.groups for flag in group.flags)
            seeds = "; ".join([str(len(finding.more)), *flags])
            label, tests = markdown_text(self._label(finding)), str(finding.comparisons) if finding.groups else "–"
            gaps = [_signed(finding.quoted, 1), _signed(measured, digits), interval]
            lines.append([label, *gaps, seeds, tests, finding.verdict])
        return _table(lines)

    __repr__ = _repr_markdown_ = __str__

    def _label(self, finding: Finding) -> str:
        """With its data, unless that is the claim's usual data."""
        if not finding.groups:
            return finding.claim.text
        config, alone = finding.groups[0].config, sum(other.claim is finding.claim for other in self) == 1
        is_usual = alone and config.preset == finding.claim.preset
        return (
            finding.claim.text if is_usual else f"{finding.claim.text} ({last_part(config.dataset)}, {config.preset})"
        )


def _signed(value: float | None, digits: int) -> str:
    if value is None:
        return "–"
    while value and digits < 3 and not round(value, digits):  # a verdict can turn on the digit that rounding would hide
        digits += 1
    return f"{value:+.{digits}f}".replace("-", "−")


def _table(lines: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in (lines[0], ["---"] * len(lines[0]), *lines[1:]))
