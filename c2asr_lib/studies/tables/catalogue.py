"""Each table's rows: the settings that make a row, beside its published figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...config import PRESETS
from . import published

OUT_OF_DISTRIBUTION = ("mnist", "fashion_mnist", "svhn", "cifar100", "cifar10")  # less the one trained on

_SUPERVISED = {"objective": "supervised"}
_SETTINGS = ("task_aware", "task_free")


class PublishedScore(NamedTuple):
    mean: float
    deviation: float | None = None


@dataclass(frozen=True)
class PaperRow:
    """One method on one of the paper's benchmarks. Unless `fixed` names an objective, it takes the preset's."""

    method: str
    dataset: str
    fixed: Mapping[str, Any]  # what makes it this row, so that no change can reach it
    figures: Mapping[str, PublishedScore] = field(
        default_factory=dict
    )  # by Result's metric, target dataset or `matrix_key`
    # By preset, where the table departs from the method's defaults. A change can reach these.
    usual: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class PaperTable:
    source: str  # where its figures are quoted from
    rows: Sequence[PaperRow]  # the first row's dataset is the one that a smaller preset's stands in for
    trials: int
    shows: Literal["scores", "transfer", "matrix"] = "scores"

    def rows_at(self, preset: str) -> list[PaperRow]:
        return [row for row in self.rows if preset == "paper" or row.dataset == self.rows[0].dataset]


def matrix_key(stage: int, task: int) -> str:
    return f"{stage},{task}"


def _figures(keys: Sequence[str], cells: Sequence[str]) -> dict[str, PublishedScore]:
    return {
        key: PublishedScore(*map(float, cell.split("±"))) for key, cell in zip(keys, cells, strict=True) if cell != "-"
    }


def _columns(text: str, index: int, keys: Sequence[str]) -> Iterator[tuple[str, dict[str, PublishedScore]]]:
    """Each line's method, and the figures in its `index`-th group of columns."""
    for method, *cells in map(str.split, text.strip().splitlines()):
        yield method, _figures(keys, cells[index * len(keys) : (index + 1) * len(keys)])


def _c2asr_1() -> Iterator[PaperRow]:
    for index, dataset in enumerate(("cifar10", "cifar100", "tinyimagenet")):
        for text, fixed in ((published.C2ASR_1_SUPERVISED, _SUPERVISED), (published.C2ASR_1_SELF_SUPERVISED, {})):
            for method, figures in _columns(text, index, ("accuracy", "forgetting")):
                yield PaperRow(method, dataset, fixed, figures)


def _c2asr_2() -> Iterator[PaperRow]:
    for index, dataset in enumerate(("cifar10", "cifar100")):
        targets = [target for target in OUT_OF_DISTRIBUTION if target != dataset]
        for text, fixed in ((published.C2ASR_2_SUPERVISED, _SUPERVISED), (published.C2ASR_2_SELF_SUPERVISED, {})):
            for method, figures in _columns(text, index, targets):
                yield PaperRow(method, dataset, fixed, figures)


def _c2asr_3() -> Iterator[PaperRow]:
    for index, objective in enumerate(("moco", "byol", "simsiam", "barlow")):
        for method, figures in _columns(published.C2ASR_3, index, ("accuracy", "forgetting")):
            yield PaperRow(method, "cifar10", {"objective": objective}, figures)


def _c2asr_4() -> Iterator[PaperRow]:
    for method, text in published.C2ASR_4.items():
        figures: dict[str, PublishedScore] = {}
        for task, cells in enumerate(map(str.split, text.strip().splitlines())):
            figures |= _figures([matrix_key(stage, task) for stage in range(len(cells))], cells)
        yield PaperRow(method, "cifar10", {}, figures)


def _online(setting: str = "task_aware", labelled_fraction: float = 1.0, **others: Any) -> dict[str, Any]:
    return {**_SUPERVISED, "setting": setting, "labelled_fraction": labelled_fraction, "augment": False, **others}


def _dualnet_2() -> Iterator[PaperRow]:
    for index, setting in enumerate(_SETTINGS):
        for method, figures in _columns(published.DUALNET_2, index, ("accuracy", "fm", "learning_accuracy")):
            usual: dict[str, dict[str, Any]] = {preset: {"epochs": 20} for preset in PRESETS}
            if (method, setting) == ("dualnet", "task_free"):  # a fault of the code behind the published figure
                usual["paper"]["stale_soft_labels"] = True
            yield PaperRow(method, "miniimagenet", _online(setting), figures, usual)


_CONTINUAL_DUALNET = PaperRow(
    "dualnet", "miniimagenet", _online(), _figures(["accuracy"], [published.DUALNET_3_CONTINUAL])
)


def _dualnet_3() -> Iterator[PaperRow]:
    yield _CONTINUAL_DUALNET
    for (network, both_losses, augment), cell in published.DUALNET_3_OFFLINE.items():
        fixed = _online(network=network, self_supervised=both_losses, augment=augment)
        # `lesson` keeps its own, larger number of epochs, without which offline training is no ceiling there.
        usual = {preset: {"epochs": 5} for preset in ("laptop", "retention", "paper")}
        yield PaperRow("offline", "miniimagenet", fixed, _figures(["accuracy"], [cell]), usual)


def _dualnet_online() -> Iterator[PaperRow]:
    for dataset in ("miniimagenet", "core50"):
        for setting in _SETTINGS:
            for method in ("er", "derpp", "ctn", "offline"):
                if (method, setting) != ("ctn", "task_free"):
                    yield from (
                        PaperRow(method, dataset, _online(setting, augment=augment)) for augment in (False, True)
                    )
            quoted = (dataset, setting) == ("miniimagenet", "task_aware")
            yield _CONTINUAL_DUALNET if quoted else PaperRow("dualnet", dataset, _online(setting))


def _dualnet_semi() -> Iterator[PaperRow]:
    for fraction in (0.1, 0.25):
        for method in ("er", "derpp", "ctn", "dualnet"):
            yield PaperRow(method, "miniimagenet", _online(labelled_fraction=fraction))


TABLES = {
    "c2asr-1": PaperTable("C²ASR's Table 1", [*_c2asr_1()], trials=3),
    "c2asr-2": PaperTable("C²ASR's Table 2", [*_c2asr_2()], trials=3, shows="transfer"),
    "c2asr-3": PaperTable("C²ASR's Table 3", [*_c2asr_3()], trials=3),
    "c2asr-4": PaperTable("C²ASR's Table 4", [*_c2asr_4()], trials=3, shows="matrix"),
    "dualnet-2": PaperTable("the DualNet supplement's Table 2", [*_dualnet_2()], trials=5),
    "dualnet-3": PaperTable("the DualNet supplement's Table 3", [*_dualnet_3()], trials=5),
    "dualnet-online": PaperTable("the DualNet supplement's Table 3", [*_dualnet_online()], trials=5),
    "dualnet-semi": PaperTable("", [*_dualnet_semi()], trials=3),
}
