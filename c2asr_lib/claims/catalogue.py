"""Each claim as a test: on one metric, one kind of run scores more than another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..studies.tables import TABLES, PaperRow

METRICS = {
    "accuracy": "accuracy",
    "all_class_accuracy": "accuracy over all classes",
    "forgetting": "forgetting",
    "gain": "gain over the pretrained encoder",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "svhn": "SVHN",
    "cifar100": "CIFAR-100",
    "rho_centrality": "centrality",
    "rho_contrast": "contrast",
    "rho_plain_border": "a plain border",
}
NAMES = {
    **{"finetune": "finetuning", "lump": "LUMP", "cassle": "CaSSLe", "c2asr": "C²ASR", "multitask": "multitask"},
    **{"pnn": "PNN", "si": "SI", "der": "DER", "er": "ER", "derpp": "DER++", "ctn": "CTN", "dualnet": "DualNet"},
    **{"rehearsal": "rehearsal", "recalibration": "recalibration", "average": "averaging"},
    **{"pfr": "PFR", "pnr": "PNR", "osiris": "Osiris", "edsr": "EDSR", "cromo": "CroMo-Mixup"},
}

_EFFECTS = {
    "accuracy": "raises accuracy",
    "forgetting": "lowers forgetting",
    "all_class_accuracy": "raises accuracy over all classes",
    "mnist": "raises accuracy on MNIST",
}
_FROZEN = {"ResNet-18": "timm:resnet18.a1_in1k", "DINOv2": "timm:vit_small_patch14_dinov2.lvd142m"}
_RIVALS = ("finetune", "lump", "cassle")
_OBJECTIVES = {"moco": "MoCo", "byol": "BYOL", "simsiam": "SimSiam", "barlow": "Barlow Twins"}
_SETTINGS = {"task_aware": "task-aware", "task_free": "task-free"}


@dataclass(frozen=True)
class Arm:
    """A row of a paper's table. With `changes`, or a method that the table lacks, it has no published figure."""

    table: str
    method: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    only_at: str | None = None  # the preset, if the arm was designed for one

    def row(self, dataset: str) -> PaperRow:
        """On a dataset that the table lacks, its first benchmark stands in."""
        rows = [
            row
            for row in TABLES[self.table].rows
            if row.method == self.method and self.fixed.items() <= row.fixed.items()
        ]
        rows = rows or [PaperRow(self.method, row.dataset, self.fixed) for row in TABLES[self.table].rows]
        row = min(rows, key=lambda row: (row.dataset != dataset, len(row.fixed)))
        return replace(row, fixed={**row.fixed, **self.changes}, figures={}) if self.changes else row

    def changed(self, **changes: Any) -> "Arm":
        return replace(self, changes=changes)


@dataclass(frozen=True)
class FrozenEncoder:
    """The runs that train only a discriminator, on this pretrained backbone."""

    backbone: str
    method: str = "c2asr_lib.studies.frozen_stability:FrozenStability"


@dataclass(frozen=True)
class Adapted:
    """The runs in which this method adapts a pretrained encoder to the domains of PACS."""

    method: str
    dataset: str = "pacs-64"


AnyArm = Arm | FrozenEncoder | Adapted


@dataclass(frozen=True)
class Claim:
    topic: str
    text: str
    metric: str
    more: AnyArm
    less: AnyArm | None  # None stands for zero
    preset: str  # at which the kit's own records test it
    corrected_with: str | None = None  # its family, if that is not its topic

    @property
    def family(self) -> str:
        """The claims that answer one question, and whose intervals are corrected together."""
        return self.corrected_with or self.topic

    @property
    def contrasted(self) -> set[str]:
        """The settings that both arms fix. Their runs may differ in these, though a protocol must otherwise match."""
        if isinstance(self.more, Arm) and isinstance(self.less, Arm):
            return self.more.changes.keys() & self.less.changes.keys()
        return set()

    @property
    def is_ablation(self) -> bool:
        """Its arms are one row of a table, but for our changes. Their runs must then share a learning rate."""
        return isinstance(self.more, Arm) and isinstance(self.less, Arm) and self.more.changed() == self.less.changed()


def _arm(method: str, **fixed: Any) -> Arm:
    return Arm("c2asr-1", method, fixed)


def _at_lower_rate(method: str, **changes: Any) -> Arm:
    """The rate that is best for finetuning at `retention`."""
    return replace(_arm(method), changes={"lr": 0.003, **changes}, only_at="retention")


def _equal_compute_claims() -> Iterator[Claim]:
    """The contrasts that docs/claims.md fixed before their runs. Those of one metric are a family."""

    def claim(topic: str, text: str, metric: str, better: Arm, worse: Arm) -> Claim:
        more, less = (worse, better) if metric == "forgetting" else (better, worse)
        table = "c2asr-2" if metric == "mnist" else "c2asr-1"
        return Claim(topic, text, metric, replace(more, table=table), replace(less, table=table), "retention", metric)

    c2asr, finetune, lump, multitask = map(_arm, ("c2asr", "finetune", "lump", "multitask"))
    rehearsal, recalibration = _arm("rehearsal"), _arm("recalibration")
    rivals = {
        "finetuning": finetune,
        "finetuning at a lower rate": _at_lower_rate("finetune"),
        "recalibration": recalibration,
        "LUMP": lump,
        "rehearsal": rehearsal,
    }
    for name, rival in rivals.items():
        yield claim("main", f"C²ASR is more accurate than {name}", "accuracy", c2asr, rival)
    yield claim("main", "Multitask is more accurate than C²ASR", "accuracy", multitask, c2asr)
    for name, rival in rivals.items():
        yield claim("main", f"C²ASR forgets less than {name}", "forgetting", c2asr, rival)
    for name, rival in (rivals | {"multitask": multitask}).items():
        yield claim("all_classes", f"Over all classes, C²ASR beats {name}", "all_class_accuracy", c2asr, rival)
        yield claim("transfer", f"On MNIST, C²ASR beats {name}", "mnist", c2asr, rival)

    unselective = c2asr.changed(stability_selection=False)
    for idea, without in {"Selection by stability": unselective, "Repulsion": c2asr.changed(repulsion=False)}.items():
        for metric, effect in _EFFECTS.items():
            yield claim("ablation", f"{idea} {effect}", metric, c2asr, without)
    # Both store random images, so selection plays no part. Each keeps its own tuned batch and epochs.
    yield claim("ablation", "The continuity loss raises accuracy", "accuracy", unselective, rehearsal)

    yield claim("controls", "Multitask is more accurate than finetuning", "accuracy", multitask, finetune)
    yield claim("controls", "Recalibration is more accurate than finetuning", "accuracy", recalibration, finetune)
    for name in ("finetuning", "finetuning at a lower rate", "LUMP"):
        yield claim("controls", f"Rehearsal is more accurate than {name}", "accuracy", rehearsal, rivals[name])


def _further_equal_compute_claims() -> Iterator[Claim]:
    """These two families came after the main test. docs/claims.md says what had been seen by then."""
    c2asr, finetune, lump, rehearsal = map(_at_lower_rate, ("c2asr", "finetune", "lump", "rehearsal"))
    unselective = _at_lower_rate("c2asr", stability_selection=False)
    for text, better, worse in (
        ("C²ASR beats finetuning", c2asr, finetune),
        ("C²ASR beats LUMP", c2asr, lump),
        ("C²ASR beats rehearsal", c2asr, rehearsal),
        ("rehearsal beats finetuning", rehearsal, finetune),
        ("selection by stability helps", c2asr, unselective),
        ("repulsion helps", c2asr, _at_lower_rate("c2asr", repulsion=False)),
        ("the continuity loss helps", unselective, rehearsal),
    ):
        yield Claim("lower_rate", f"At the lower rate, {text}", "accuracy", better, worse, "retention")

    c2asr, cassle = _arm("c2asr"), _arm("cassle")
    yield Claim("cassle", "C²ASR is more accurate than CaSSLe", "accuracy", c2asr, cassle, "retention")
    yield Claim("cassle", "C²ASR forgets less than CaSSLe", "forgetting", cassle, c2asr, "retention")
    ours, theirs = (replace(arm, table="c2asr-2") for arm in (c2asr, cassle))
    yield Claim("transfer", "On MNIST, C²ASR beats CaSSLe", "mnist", ours, theirs, "retention", "cassle")


def _other_c2asr_claims() -> Iterator[Claim]:
    c2asr = _arm("c2asr")
    for target in ("fashion_mnist", "svhn", "cifar100"):
        for rival in _RIVALS:
            text = f"On {METRICS[target]}, C²ASR beats {NAMES[rival]}"
            yield Claim("transfer", text, target, Arm("c2asr-2", "c2asr"), Arm("c2asr-2", rival), "retention")

    for metric in ("rho_centrality", "rho_contrast", "rho_plain_border"):
        yield Claim("stability", f"Stability rises with {METRICS[metric]}", metric, c2asr, None, "retention")
    for name, backbone in _FROZEN.items():
        text = f"With {name}, stability rises with centrality"
        yield Claim("frozen", text, "rho_centrality", FrozenEncoder(backbone), None, "adapt", "stability")

    for objective, name in _OBJECTIVES.items():
        for rival in (*_RIVALS, "rehearsal"):
            ours, theirs = (Arm("c2asr-3", method, {"objective": objective}) for method in ("c2asr", rival))
            yield Claim("objectives", f"Under {name}, C²ASR beats {NAMES[rival]}", "accuracy", ours, theirs, "lesson")

    for rival in ("pnn", "si", "der"):
        text = f"C²ASR is more accurate than {NAMES[rival]}"
        yield Claim("baselines", text, "accuracy", c2asr, _arm(rival), "lesson")
    labelled, unlabelled = _arm("finetune", objective="supervised"), _arm("finetune")
    yield Claim("baselines", "Finetuning forgets less without labels", "forgetting", labelled, unlabelled, "lesson")


def _leaderboard_claims() -> Iterator[Claim]:
    """These are our questions, and no paper's. docs/claims.md fixed them before their runs."""
    methods = "pnn si der recalibration rehearsal average lump cassle pfr pnr osiris edsr cromo c2asr multitask"
    finetune = replace(_arm("finetune").changed(objective="simclr"), only_at="lesson")
    arms = {NAMES[method]: replace(finetune, method=method) for method in methods.split()}
    for name, arm in arms.items():
        yield Claim("leaderboard", f"{name[0].upper()}{name[1:]} beats finetuning", "accuracy", arm, finetune, "lesson")
    arms["longer finetuning"] = finetune.changed(objective="simclr", epochs=70)  # as many images backward as C²ASR
    for name in ("PNN", "SI", "DER", "LUMP", "CaSSLe", "rehearsal", "longer finetuning"):
        yield Claim("rivals", f"Under SimCLR, C²ASR beats {name}", "accuracy", arms["C²ASR"], arms[name], "lesson")


def _adapting_claims() -> Iterator[Claim]:
    """These are our questions too."""

    def claim(text: str, metric: str, better: str, worse: str | None) -> Claim:
        return Claim("adapting", text, metric, Adapted(better), Adapted(worse) if worse else None, "adapt")

    remedies = ("rehearsal", "average", "lump", "cassle", "pnr", "c2asr")
    for method in ("finetune", *remedies):
        yield claim(f"On PACS, {NAMES[method]} beats the pretrained encoder", "gain", method, None)
    for method, rival in (*((method, "finetune") for method in remedies), ("c2asr", "rehearsal")):
        yield claim(f"On PACS, {NAMES[method]} beats {NAMES[rival]}", "accuracy", method, rival)


def _dualnet_claims() -> Iterator[Claim]:
    for setting, name in _SETTINGS.items():
        dualnet = Arm("dualnet-online", "dualnet", {"setting": setting})
        for rival in ("er", "derpp"):
            text, other = f"{name.capitalize()}, DualNet beats {NAMES[rival]}", replace(dualnet, method=rival)
            yield Claim("dualnet", text, "accuracy", dualnet, other, "laptop")
            # At these widths, DualNet's two networks have 304,980 weights and the rival's one has 297,948.
            ours, theirs = (arm.changed(backbone="convnet", width=width) for arm, width in ((dualnet, 20), (other, 28)))
            yield Claim("dualnet", f"{text} of equal size", "accuracy", ours, theirs, "laptop")
        text = f"{name.capitalize()}, its slow phase helps"
        yield Claim("dualnet", text, "accuracy", dualnet, dualnet.changed(slow_rounds=0), "laptop")

    scarce = Arm("dualnet-semi", "dualnet", {"labelled_fraction": 0.1})
    others = {"DualNet beats ER": replace(scarce, method="er"), "its slow phase helps": scarce.changed(slow_rounds=0)}
    for text, other in others.items():
        yield Claim("dualnet", f"With 10% of the labels, {text}", "accuracy", scarce, other, "laptop")

    aware = Arm("dualnet-online", "dualnet", {"setting": "task_aware"})
    yield Claim(
        "supplement", "Task-aware, DualNet beats CTN", "accuracy", aware, replace(aware, method="ctn"), "lesson"
    )
    for setting, name in _SETTINGS.items():
        ours, theirs = (Arm("dualnet-2", method, {"setting": setting}) for method in ("dualnet", "derpp"))
        yield Claim("supplement", f"With many epochs, {name}, DualNet beats DER++", "accuracy", ours, theirs, "lesson")

    def offline(network: str, self_supervised: bool) -> Arm:
        return Arm("dualnet-3", "offline", {"network": network, "self_supervised": self_supervised, "augment": True})

    slow, both, all_losses = offline("slow", False), offline("fast_slow", False), offline("fast_slow", True)
    yield Claim("supplement", "Offline, two networks beat one", "accuracy", both, slow, "lesson")
    yield Claim("supplement", "Offline, the self-supervised loss helps", "accuracy", all_losses, both, "lesson")


CLAIMS = (
    *_equal_compute_claims(),
    *_further_equal_compute_claims(),
    *_other_c2asr_claims(),
    *_leaderboard_claims(),
    *_adapting_claims(),
    *_dualnet_claims(),
)
