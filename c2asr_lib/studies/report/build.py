"""From stored runs to a report's tables."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...store.result import Result, mean_proxies
from ...store.scan import Record
from ...store.sidecars import Evaluation, TransferProtocol
from ..tables import TABLES, matrix_key
from .content import Block, Kind, Line, Measured, Report, measure
from .gains import PROXY_NOTE, gain_notes
from .groups import Group, group_runs, into_sections, label, name_seeds, title
from .quotes import Quote, departure_notes, find_quotes, labels_by_text, source_notes

# Each paper's own metrics, as column: property of Result.
_METRICS = {
    "knn": {"accuracy": "accuracy", "forgetting": "forgetting", "all classes": "all_class_accuracy"},
    "classifier": {"ACC": "accuracy", "FM": "fm", "LA": "learning_accuracy"},
}
_TASKS_PER_TABLE = 6  # more would not fit a page

_Scores = dict[str, float | None]  # of one run, by column


def build_report(records: Sequence[Record], problems: Sequence[str], root: Path, table: str | None = None) -> Report:
    """With the name of a `table`, only that table's figures are quoted. Paths are given from `root`."""
    records = [replace(r, folder=r.folder.relative_to(root)) for r in records]
    groups, repeats = group_runs(records)
    blocks = [block for section in into_sections(groups) for block in _Section(section, table).blocks()]
    prefix = f"{root}{os.sep}" if root.name else ""
    return Report(blocks, [problem.replace(prefix, "", 1) for problem in problems] + repeats)


@dataclass(frozen=True)
class _Section:
    groups: list[Group]
    table: str | None

    def blocks(self) -> Iterator[Block]:
        yield self._scores()
        if self.groups[0].config.scenario == "domain":
            yield from self._tasks("tasks")
            yield from self._tasks("proxies")
        yield from self._transfer("transfer", "kNN accuracy of the frozen encoder")
        yield from self._transfer("probe", "Linear probe of the frozen encoder")
        yield from self._matrices()

    @property
    def results(self) -> list[Result]:
        return [result for group in self.groups for result in group.results]

    def _scores(self) -> Block:
        config, has_proxies = self.groups[0].config, any(result.proxy_matrix for result in self.results)
        metrics, quotes = _METRICS[config.scorer], find_quotes(self.groups, "scores", self.table)
        lines = []
        for group, quote in zip(self.groups, quotes, strict=True):
            measured = {name: measure(getattr(r, key) for r in group.results) for name, key in metrics.items()}
            measured |= {"proxy": measure(mean_proxies(r)[1] for r in group.results)} if has_proxies else {}
            lines.append(self._line(group, measured, quote, metrics))

        def control(result: Result, key: str) -> _Scores:
            within, pooled = result.baselines[key], result.all_class_baselines[key]
            scores = {"accuracy": within, "all classes": pooled} if config.scorer == "knn" else {"ACC": within}
            return scores | ({"proxy": mean_proxies(result)[0]} if has_proxies and key != "pixels" else {})

        notes = [*gain_notes(self.groups), *[PROXY_NOTE] * has_proxies, *self._seed_notes(), *self.groups[0].notes]
        if config.extends:
            notes.append("These runs extend earlier ones, whose settings are not shown and may have differed.")
        if config.evaluate_on == "valid":
            notes.insert(0, "These scores are from validation images. They choose settings, and are not results.")
        only_proxies = has_proxies and self.results[0].accuracy is None
        scorer = "Proxy" if only_proxies else "kNN" if config.scorer == "knn" else "Classifier"
        heading = f"{title(self.groups)}. {scorer} scores"
        columns = [*metrics, *["proxy"] * has_proxies]
        return Block(
            "scores", heading, config, columns, [*lines, *self._controls(control)], notes + self._quote_notes(quotes)
        )

    def _tasks(self, kind: Kind) -> Iterator[Block]:
        """Each task's last accuracy, or its last proxy, above the controls'."""
        config, by_proxy = self.groups[0].config, kind == "proxies"

        def last(result: Result) -> _Scores:
            matrix = result.proxy_matrix if by_proxy else result.accuracy_matrix
            return dict(zip(result.task_names, matrix[-1] if matrix else [], strict=False))

        def control(result: Result, key: str) -> _Scores:
            proxies = None if key == "pixels" else result.proxy_baseline
            row = proxies if by_proxy else result.task_baselines.get(key)
            return dict(zip(result.task_names, row or [], strict=False))

        names = list({name: None for r in self.results for name, score in last(r).items() if score is not None})
        lines = [self._line(g, _measure_each(list(map(last, g.results))), None, {}) for g in self.groups]
        lines += self._controls(control)
        what = "Proxy" if by_proxy else "kNN accuracy" if config.scorer == "knn" else "Classifier's accuracy"
        for start in range(0, len(names), _TASKS_PER_TABLE):
            heading = f"{title(self.groups)}. {what} on each task, at the end{', continued' if start else ''}"
            yield Block(kind, heading, config, names[start : start + _TASKS_PER_TABLE], lines, [])

    def _controls(self, scores_of: Callable[[Result, str], _Scores]) -> Iterator[Line]:
        """Methods share a control's line only if they scored the same on it. DualNet's untrained network differs."""
        knn = self.groups[0].config.scorer == "knn"
        for key, name in next((result.controls for result in self.results), {}).items():
            pools: list[tuple[list[str], dict[int, _Scores]]] = []
            for group in filter(lambda group: group.finished, self.groups):
                own = {result.config.seed: scores_of(result, key) for result in group.results}
                pool = next((pool for pool in pools if _agree(pool[1], own)), None)
                if pool is None:
                    pools.append(pool := ([], {}))
                pool[0].append(label(group, self.groups))
                pool[1].update(own)
            for labels, scores in pools:
                whose = f" of {labels[0]}{' and others' * (len(labels) > 1)}" if len(pools) > 1 else ""
                if any((measured := _measure_each(list(scores.values()))).values()):
                    yield Line(f"{name}{whose}" if knn else f"{name}{whose} (kNN)", sorted(scores), measured)

    def _transfer(self, kind: Kind, heading: str) -> Iterator[Block]:
        scores = [_by_protocol(group, kind) for group in self.groups]
        protocols = {key: protocol for own in scores for key, (protocol, _) in own.items()}
        if not protocols:
            return
        names = _column_names(protocols, self.groups[0].shorten)
        quotes = find_quotes(self.groups, kind, self.table)
        # A paper's table has a column for each published target. Other reports have only the measured targets.
        printed = [target for quote in quotes if quote and self.table for target in quote.row.figures]
        columns = list(dict.fromkeys([*(name for name in names.values() if name not in printed), *printed]))
        targets = {name: str(protocols[key].target) for key, name in names.items()} | {name: name for name in printed}
        lines, used = [], []
        for group, own, quote in zip(self.groups, scores, quotes, strict=True):
            measured = {names[key]: measure(values.values()) for key, (_, values) in own.items()}
            line = self._line(group, measured, quote, targets)
            lines += [line] if own or self.table else []
            used.append(quote if line.quoted and (own or self.table) else None)
        config = self.groups[0].config
        notes = [_describe(names[key], protocol, kind, config.dataset) for key, protocol in protocols.items()]
        if kind == "probe":
            notes.append("The probe is a logistic regression on standardised features.")
        yield Block(kind, f"{title(self.groups)}. {heading}", config, columns, lines, notes + self._quote_notes(used))

    def _matrices(self) -> Iterator[Block]:
        quotes = find_quotes(self.groups, "matrix", self.table)
        for group, quote in zip(self.groups, quotes, strict=True):
            asked_for = self.table is not None and TABLES[self.table].shows == "matrix"
            # Unless the table asks for it, a matrix is shown only if its tasks are the paper's.
            if not (asked_for or (quote and quote.paper.dataset == group.config.dataset)):
                continue
            matrices = [result.accuracy_matrix for result in group.results]
            cells = {
                matrix_key(stage, task): measure(_cell(matrix, stage, task) for matrix in matrices)
                for stage in range(max(map(len, matrices), default=0))
                for task in range(stage + 1)
            }
            size = max([*map(len, matrices), (quote.paper.tasks or 0) if quote else 0])
            lines = []
            for stage in range(size):
                keys = {f"task {task + 1}": matrix_key(stage, task) for task in range(stage + 1)}
                line = self._line(group, {name: cells.get(key) for name, key in keys.items()}, quote, keys)
                lines.append(replace(line, label=f"after task {stage + 1}"))
            row_label = label(group, self.groups)
            heading = f"{title(self.groups)}. kNN accuracy of {row_label} on each task"
            notes = [f"Quoted from {quote.source}, turned so that rows are stages."] if quote else []
            notes += departure_notes([(row_label, group, quote)] if quote else [])
            yield Block("matrix", heading, group.config, [f"task {task + 1}" for task in range(size)], lines, notes)

    def _line(
        self, group: Group, measured: dict[str, Measured | None], quote: Quote | None, keys: Mapping[str, str]
    ) -> Line:
        """`keys` maps each column to its name among a published row's figures."""
        figures = quote.row.figures if quote else {}
        quoted = {column: figures[key] for column, key in keys.items() if key in figures}
        name, source = label(group, self.groups), quote.source if quote and quoted else ""
        seeds, method = sorted(group.finished), group.config.method
        return Line(name, seeds, measured, quoted, source, group.flags, method, len(group.gaps))

    def _quote_notes(self, quotes: Sequence[Quote | None]) -> list[str]:
        quoted = [(label(g, self.groups), g, quote) for g, quote in zip(self.groups, quotes, strict=True) if quote]
        return source_notes(quoted) + departure_notes(quoted)

    def _seed_notes(self) -> list[str]:
        seeds = labels_by_text((name_seeds(g.finished), label(g, self.groups)) for g in self.groups if g.finished)
        parts = [f"{text} for {', '.join(names)}" if len(seeds) > 1 else text for text, names in seeds.items()]
        return [f"Measured on {'; '.join(parts)}."] if parts else []


def _cell(matrix: list[list[float | None]], stage: int, task: int) -> float | None:
    return matrix[stage][task] if stage < len(matrix) else None


def _measure_each(runs: Sequence[_Scores]) -> dict[str, Measured | None]:
    return {column: measure(run.get(column) for run in runs) for column in (runs[0] if runs else ())}


def _agree(a: Mapping[int, _Scores], b: Mapping[int, _Scores]) -> bool:
    if shared := a.keys() & b.keys():
        return all(a[seed] == b[seed] for seed in shared)
    return {tuple(scores.values()) for scores in a.values()} == {tuple(scores.values()) for scores in b.values()}


def _by_protocol(group: Group, kind: Kind) -> dict[str, tuple[TransferProtocol, dict[int, float]]]:
    """For each protocol, the score of each seed."""
    found: dict[str, tuple[TransferProtocol, dict[int, float]]] = {}
    for seed, record in group.finished.items():
        for evaluation in record.evaluations:
            if (score := _score(evaluation, kind)) is not None:
                protocol = evaluation.protocol
                found.setdefault(protocol.model_dump_json(), (protocol, {}))[1].setdefault(seed, score)
    return found


def _score(evaluation: Evaluation, kind: Kind) -> float | None:
    probe = evaluation.linear_probe
    return evaluation.knn_accuracy if kind == "transfer" else probe.accuracy if probe else None


def _column_names(protocols: Mapping[str, TransferProtocol], shorten: Callable[[str], str]) -> dict[str, str]:
    """The target's name, numbered where it was scored in more than one way."""
    names = {}
    for key, protocol in protocols.items():
        alike = [other for other in protocols if protocols[other].target == protocol.target]
        name = shorten(str(protocol.target))
        names[key] = f"{name} ({alike.index(key) + 1})" if len(alike) > 1 else name
    return names


def _describe(column: str, protocol: TransferProtocol, kind: Kind, trained_on: str) -> str:
    text = f"{column}: {protocol.classes} classes as one task, {protocol.train_images:,} training images"
    text += f", k={protocol.knn_k}, temperature {protocol.knn_temperature}." if kind == "transfer" else "."
    if protocol.target.dataset == trained_on and not protocol.target.unseen_only:
        text += " The encoder was trained on this dataset."
    return " ".join([text, *protocol.notes])
