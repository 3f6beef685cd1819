"""Which published row, if any, a group of runs corresponds to, and how the runs differ from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...config import Config
from ...errors import KitError
from ..tables import TABLES, PaperRow, PaperTable, config_of
from .groups import Group, name_value

_ANYWHERE = {"device": "cpu"}  # reading a report needs none of the hardware that made its runs
_NO_DIFFERENCE = ("preset", "device", "valid_per_class")


class Quote(NamedTuple):
    row: PaperRow
    paper: Config  # the row at the `paper` preset
    source: str


def find_quotes(section: Sequence[Group], shows: str, only: str | None) -> list[Quote | None]:
    """A quote for each group. The table with the most of the section's rows goes first, so that sources seldom mix."""
    tables = [table for name, table in TABLES.items() if table.shows == shows and only in (None, name)]
    found = [[_quote(group.config, table) for group in section] for table in tables]

    def merit(quotes: list[Quote | None]) -> tuple[int, int]:
        exact = [quote.paper.objective == section[0].config.objective for quote in quotes if quote]
        return len(exact), sum(exact)

    found.sort(key=merit, reverse=True)
    return [next(filter(None, (quotes[index] for quotes in found)), None) for index in range(len(section))]


def _quote(config: Config, table: PaperTable) -> Quote | None:
    if config.evaluate_on == "valid":  # the papers' figures are from test images
        return None
    rows = [row for row in table.rows if row.figures and row.method == config.method]
    own = [row for row in rows if row.dataset == config.dataset]
    for row in own or [row for row in rows if row.dataset == table.rows[0].dataset]:
        if _corresponds(config, row, {"dataset": config.dataset} if own else {}):
            paper = config_of(row, "paper", _ANYWHERE)
            return Quote(row, paper, f"{table.source} ({paper.dataset}, {paper.objective})")
    return None


def _corresponds(config: Config, row: PaperRow, changes: dict[str, Any]) -> bool:
    """Whether this is the row's run at its own preset. Amounts may differ, but no switch: an ablation has no figure."""
    try:
        expected = config_of(row, config.preset, changes | _ANYWHERE)
    except KitError:
        return False
    switches = [key for key, value in expected.settings.items() if isinstance(value, bool | str)]
    actual, wanted = config.flat(), expected.flat()
    keys = ("objective", "scorer", "setting", "labelled_fraction", "dataset", *switches)
    # The paper's own objective corresponds at any preset, as well as the preset's stand-in for it.
    if "objective" not in row.fixed and config.objective == Config.parse({}).objective:
        wanted["objective"] = config.objective
    one_pass_or_many = config.scorer == "classifier" and config.method != "offline"
    if one_pass_or_many and (config.epochs > 1) != (expected.epochs > 1):
        return False
    return all(actual.get(key, wanted[key]) == wanted[key] for key in keys)


def differences(quoted: Sequence[tuple[str, Group, Quote]]) -> list[str]:
    """Sentences on how the labelled groups differ from their rows: first what all share, then each one's own."""
    lists = {label: _differences(group, quote.paper) for label, group, quote in quoted}
    shared = [item for item in next(iter(lists.values()), []) if all(item in items for items in lists.values())]
    owners: dict[str, list[str]] = {}
    for label, items in lists.items():
        owners.setdefault(", ".join(item for item in items if item not in shared), []).append(label)
    parts = [", ".join(shared)] if shared else []
    parts += [f"for {' and '.join(labels)}: {own}" for own, labels in owners.items() if own]
    return [f"Differs from the paper, with the paper preset's value in brackets: {'; '.join(parts)}."] if parts else []


def _differences(group: Group, paper: Config) -> list[str]:
    theirs = paper.flat()
    idle = {"moco_queue"} if paper.objective != "moco" else set()
    if paper.objective != "barlow" and "slow_lr" not in theirs:
        idle.add("barlow_lambda")
    if paper.objective == "supervised":
        idle.add("projector_dim")
    return [
        f"{key}={name_value(value)} ({name_value(theirs[key])})"
        for key, value in group.settings.items()
        if key not in (*_NO_DIFFERENCE, *idle) and theirs.get(key, value) != value
    ]
