"""Every setting of a run, the presets, and the one place where values are converted and checked."""

import codecs
import json
import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_serializer, field_validator

from .errors import KitError, unknown
from .support.given import Given
from .support.private_paths import ELIDED

T = TypeVar("T")
PER_IMAGE = "per_image"  # the pixel_range under which each image has a range of its own
AUTO = "auto"  # for a setting whose `none` means that there is no such thing
# These say how a user's files are to be read.
LIST_SETTINGS = (
    *("path_column", "label_column", "split_column", "task_column", "group_column"),
    *("test_values", "valid_values", "encoding", "image_root"),
)
READING_SETTINGS = (*LIST_SETTINGS, "split_folders", "read_as")
KIT_BACKBONES = ("resnet18", "resnet18_pooled", "convnet")
LARGE_FROM_SIZE = 64  # smaller views are never blurred
_IN_PROTOCOL = object()
# Marks a setting that fixes what is scored, or the controls. Runs are compared only if all such settings agree.
InProtocol = Annotated[T, _IN_PROTOCOL]


@dataclass(frozen=True)
class UsedOnly:
    """Marks a setting that only some runs use. To any other run it makes no difference, and is no part of its identity.

    when: which runs those are, in words that follow "it is used only".
    holds: tells them by their settings, the method's own among them, and by `is_benchmark` and `has_own_files`.
        Without it, they are the runs whose method or objective has the setting among its `optional_keys`.
    """

    when: str
    holds: Callable[[Any], object] | None = None


def unless_zero(key: str) -> UsedOnly:
    """For a setting of a part that is switched off when `key` is 0 or false."""
    return UsedOnly(f"while {key} is not 0 or false", lambda run: getattr(run, key))


_BY_KNN = UsedOnly("where kNN scores, and not under scorer=linear", lambda run: run.scorer != "linear")
_FOR_FILES = UsedOnly("to read your own files", lambda run: run.has_own_files)
_FOR_OWN_IMAGES = UsedOnly("to split your own images", lambda run: not run.is_benchmark)
_FOR_TINYIMAGENET = UsedOnly("under dataset=tinyimagenet", lambda run: run.dataset == "tinyimagenet")
_TO_VALIDATE = UsedOnly("under evaluate_on=valid", lambda run: run.evaluate_on == "valid")
_IN_KIT_VIEWS = UsedOnly("in the kit's own views, and not with augmentation", lambda run: run.augmentation is None)
_IN_CROPS = UsedOnly("in self-supervised views, and by the DualNet paper's methods under augment=true")
_IN_DISTORTIONS = UsedOnly("by a run that flips and recolours its images")
_IN_WEAK_VIEWS = UsedOnly("for a weak view of a stored image, in lump and in self-supervised der")
_IN_BLUR = UsedOnly("in views of 64 pixels or more", lambda run: (run.image_size or math.inf) >= LARGE_FROM_SIZE)
_OUTSIDE_DUALNET = UsedOnly("outside the DualNet paper's methods, which have their own")
_IN_KIT_BACKBONES = UsedOnly("in the kit's own backbones", lambda run: run.backbone in KIT_BACKBONES)
_WITH_MOMENTUM = UsedOnly("under optimizer=sgd or lars", lambda run: run.optimizer in ("sgd", "lars"))
_WITH_LARS = UsedOnly("under optimizer=lars", lambda run: run.optimizer == "lars")


class Checked(BaseModel):
    """Frozen settings that refuse unknown names, and convert text by each field's declared type."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _convert(cls, value: Any, info: ValidationInfo) -> Any:
        declared = cls.model_fields[info.field_name or ""].annotation
        types = get_args(declared) or (declared,)
        if isinstance(value, bool) and bool not in types and (int in types or float in types):
            raise ValueError("input should be a number")
        if isinstance(value, str) and type(None) in types and value.lower() in ("none", "null"):
            return None
        return value

    @classmethod
    def declared_defaults(cls) -> dict[str, Any]:
        """Each field's own default, before any preset, as a result stores it."""
        return cls.model_construct().model_dump(mode="json")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                reason = problem["msg"].removeprefix("Value error, ")
                if problem["loc"] and problem["type"] != "missing":
                    reason = f"{problem['loc'][0]}={problem['input']!r} is not allowed: {reason}"
                elif problem["loc"]:
                    reason = f"{problem['loc'][0]} needs a value"
                problems.append(f"{reason}.")
            raise KitError(" ".join(problems)) from None


class Config(Checked):
    """The settings of one run. The defaults are the C²ASR paper's; docs/settings.md explains each."""

    method: str = "finetune"
    preset: str = "paper"
    objective: str = "simsiam"
    seed: int = Field(0, ge=0, lt=2**32)

    # The stream
    dataset: InProtocol[str] = "cifar10"
    tinyimagenet_classes: InProtocol[Annotated[int, _FOR_TINYIMAGENET]] = Field(100, ge=2, le=200)
    scenario: InProtocol[Literal["class", "domain", "data"]] = "class"
    tasks: InProtocol[int | None] = Field(None, ge=1)
    task_order: InProtocol[str | None] = None
    task_groups: InProtocol[str | None] = None  # kept as text, so that it can be compared and shown; see `read_groups`
    stop_after: InProtocol[int | None] = Field(None, ge=1)
    class_order_seed: InProtocol[int | None] = Field(None, ge=0, lt=2**32)
    train_per_class: InProtocol[int | None] = Field(None, ge=1)
    train_per_task: InProtocol[int | None] = Field(None, ge=2)
    test_per_class: InProtocol[int | None] = Field(None, ge=1)
    valid_per_class: InProtocol[Annotated[int, _TO_VALIDATE]] = Field(500, ge=1)
    test_fraction: InProtocol[float] = Field(0.2, gt=0, lt=1)
    # Stored runs that lack this setting were scattered. A new run gets its default from `usual_hold_out`.
    hold_out: InProtocol[Annotated[Literal["scattered", "consecutive"], _FOR_OWN_IMAGES]] = "scattered"
    score_copies: InProtocol[Annotated[bool, _FOR_OWN_IMAGES]] = False
    skip_bad_files: InProtocol[bool] = False
    pixel_range: InProtocol[str | None] = None
    evaluate_on: InProtocol[Literal["test", "valid"]] = "test"
    displacement: InProtocol[float] = Field(0.0, ge=0, le=2)
    setting: InProtocol[Literal["task_aware", "task_free"]] = "task_aware"
    labelled_fraction: float = Field(1.0, gt=0, le=1)
    variant: Annotated[Literal["as_released", "as_printed"], UsedOnly("by the DualNet paper's methods")] = "as_released"

    # How the user's list or folder is read
    path_column: InProtocol[Annotated[str, _FOR_FILES]] = AUTO
    label_column: InProtocol[Annotated[str | None, _FOR_FILES]] = AUTO
    split_column: InProtocol[Annotated[str | None, _FOR_FILES]] = AUTO
    task_column: InProtocol[Annotated[str | None, _FOR_FILES]] = AUTO
    group_column: InProtocol[Annotated[str | None, _FOR_FILES]] = AUTO
    test_values: InProtocol[Annotated[str | None, _FOR_FILES]] = None
    valid_values: InProtocol[Annotated[str | None, _FOR_FILES]] = None
    encoding: InProtocol[Annotated[str | None, _FOR_FILES]] = None
    image_root: InProtocol[Annotated[str | None, _FOR_FILES]] = None
    split_folders: InProtocol[Annotated[str | None, _FOR_FILES]] = AUTO
    read_as: InProtocol[Literal["current", "0.1.0"]] = "current"  # the latter lets a run of that release be finished

    # The views
    image_size: InProtocol[int | None] = Field(None, ge=8, le=512)
    crop_min_area: Annotated[float, _IN_CROPS, _IN_KIT_VIEWS] = Field(0.2, gt=0, le=1)
    replay_min_area: Annotated[float, _IN_WEAK_VIEWS, _IN_KIT_VIEWS] = Field(0.08, gt=0, le=1)
    flip_probability: Annotated[float, _IN_DISTORTIONS, _IN_KIT_VIEWS] = Field(0.5, ge=0, le=1)
    jitter_strength: Annotated[float, _IN_DISTORTIONS, _IN_KIT_VIEWS] = Field(1.0, ge=0, le=2.5)
    blur_probability: Annotated[float, _IN_BLUR, _OUTSIDE_DUALNET, _IN_KIT_VIEWS] = Field(0.5, ge=0, le=1)
    augmentation: str | None = None  # a user's own, in place of all the above but the size

    # The network
    backbone: InProtocol[str] = "resnet18"
    pretrained: InProtocol[bool] = False
    backbone_weights: InProtocol[str | None] = None
    freeze_statistics: bool = False
    freeze_through: str | None = None
    width: InProtocol[Annotated[int, _IN_KIT_BACKBONES]] = Field(64, ge=1, le=512)
    projector_dim: Annotated[int, UsedOnly("by a self-supervised objective")] = Field(2048, ge=4, le=16384)
    barlow_lambda: Annotated[float, UsedOnly("under objective=barlow, and in a slow phase")] = Field(0.005, ge=0)
    simclr_temperature: Annotated[float, UsedOnly("under objective=simclr")] = Field(0.2, gt=0)
    moco_queue: Annotated[int, UsedOnly("under objective=moco")] = Field(4096, ge=1, le=1_000_000)

    # Training
    epochs: int = Field(200, ge=1)
    patience: int | None = Field(None, ge=1)
    batch_size: int = Field(128, ge=2)
    optimizer: Literal["sgd", "adamw", "lars"] = "sgd"
    lr: float = Field(0.015, gt=0)
    head_lr: float | None = Field(None, gt=0)
    lr_schedule: Literal["constant", "cosine"] = "constant"
    warmup_epochs: float = Field(0.0, ge=0)
    lars_trust: Annotated[float, _WITH_LARS] = Field(0.02, gt=0)
    momentum: Annotated[float, _WITH_MOMENTUM] = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    memory_size: Annotated[int, UsedOnly("by a method that stores images")] = Field(200, ge=0, le=1_000_000)

    # Scoring
    scorer: InProtocol[Literal["knn", "linear", "classifier"]] = "knn"
    knn_k: InProtocol[Annotated[int, _BY_KNN]] = Field(200, ge=1)
    knn_temperature: InProtocol[Annotated[float, _BY_KNN]] = Field(0.1, gt=0)

    # Later tasks
    extendable: bool = False
    extends: InProtocol[str | None] = None  # set by `extend`: a digest of the experiment that came before

    # Set by the kit: the version of any code that is the user's own
    method_digest: str | None = None
    objective_digest: str | None = None
    augmentation_digest: str | None = None

    # Hardware
    device: str = "auto"
    precision: Literal["fp32", "bf16", "fp16", "auto"] = "fp32"

    # The method's own settings, checked by its `Settings` class
    settings: dict[str, Any] = Field(default_factory=dict)

    @field_validator("dataset", "backbone", mode="wrap")
    @classmethod
    def _as_text(cls, value: Any, check: Callable[[Any], str]) -> str:
        """A path becomes absolute, because Path("./cifar10") would otherwise turn into the benchmark's name."""
        if isinstance(value, Given):
            return value
        return check(full_path(value) if isinstance(value, os.PathLike) else value)

    @field_validator("method", "objective", "augmentation", mode="wrap")
    @classmethod
    def _with_its_code(cls, value: Any, check: Callable[[Any], str | None]) -> str | None:
        return value if isinstance(value, Given) else check(value)

    @field_validator("backbone_weights", "image_root", mode="before")
    @classmethod
    def _file_in_full(cls, value: Any) -> Any:
        is_text = isinstance(value, str) and value.lower() not in ("none", "null")
        return full_path(value) if isinstance(value, os.PathLike) or (is_text and not _is_absolute(value)) else value

    @field_serializer("dataset", "backbone", "method", "objective", "augmentation")
    def _without_the_object(self, value: str | None) -> str | None:
        return None if value is None else str(value)

    @field_validator("task_groups", mode="before")
    @classmethod
    def _groups_as_text(cls, value: Any) -> str | None:
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            return None
        groups = read_groups(value)
        unnamed = list(groups) == [str(number + 1) for number in range(len(groups))]
        content = list(groups.values()) if unnamed else groups
        return yaml.safe_dump(
            content, default_flow_style=True, allow_unicode=True, sort_keys=False, width=math.inf
        ).strip()

    @field_validator("task_order", mode="before")
    @classmethod
    def _order_as_text(cls, value: Any) -> str | None:
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            return None
        names = read_order(value)
        plain = ",".join(names)  # unless a name would not survive that
        is_plain = all(name == name.strip() and "," not in name for name in names) and not plain.startswith("[")
        return plain if is_plain and plain.lower() not in ("none", "null") else json.dumps(names, ensure_ascii=False)

    @field_validator("path_column", "label_column", "split_column", "task_column", "group_column", mode="before")
    @classmethod
    def _column_as_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("test_values", "valid_values", "split_folders", mode="before")
    @classmethod
    def _names_as_text(cls, value: Any) -> str | None:
        try:
            return cls._order_as_text(str(value) if isinstance(value, bool) else value)
        except ValueError:
            raise ValueError("give different names or numbers, with commas between them") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")  # which refuses codecs that are not for text, such as zip
            return None if value is None else codecs.lookup(value).name
        except (LookupError, ValueError):
            raise ValueError("give a name that Python knows, such as cp1251, gbk or shift_jis") from None

    @field_validator("pixel_range", mode="before")
    @classmethod
    def _range_as_text(cls, value: Any) -> str | None:
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            return None
        return PER_IMAGE if value == PER_IMAGE else range_as_text(*read_range(value))

    def flat(self) -> dict[str, Any]:
        """Every key with its value, the method's own among them."""
        return self.model_dump(exclude={"settings"}) | self.settings


def full_path(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path's own methods raise on ~typo or a loop)


def _is_absolute(path: str) -> bool:
    """On any system, since a stored result may come from another, and may have left out the folders."""
    return PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute() or path.startswith(ELIDED)


def read_order(value: Any) -> list[str]:
    """Tasks' names, from a list, a list in YAML, or text with commas between them."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(yaml.YAMLError, RecursionError):  # a name may begin with a bracket too
            value = yaml.load(value, yaml.BaseLoader)
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    listed = value if isinstance(value, list | tuple) else [value]
    names = [str(name) if isinstance(name, str) or type(name) is int else "" for name in listed]
    if not names or not all(names):
        raise ValueError("give the tasks' names with commas between them, as in photo,sketch")
    if len(set(names)) < len(names):
        raise ValueError(f"it names {max(names, key=names.count)!r} more than once")
    return names


def read_range(value: Any) -> tuple[float, float]:
    """The values that are black and white, from text like "0,4095" or from a pair of numbers."""
    with suppress(TypeError, ValueError):
        low, high = map(float, value.strip("[]() ").split(",") if isinstance(value, str) else value)
        if low < high and math.isfinite(high - low):
            return low, high
    raise ValueError(f"give the values of black and of white, lowest first, as in 0,4095, or else {PER_IMAGE}")


def range_as_text(low: float, high: float) -> str:
    return ",".join(repr(float(end)).removesuffix(".0") for end in (low, high))


def read_groups(value: Any) -> dict[str, list[str]]:
    """Each task's name and classes. Unnamed tasks are numbered from 1.

    It takes a list of lists, a mapping of lists, either of them as YAML, or text like "pets: cat, dog; car, bus".
    """
    expected = ValueError(
        'give two or more classes for each task, as in "cat, dog; car, bus" or [[cat, dog], [car, bus]]'
    )
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = yaml.load(value, yaml.BaseLoader)  # which leaves `no` and `007` as text
        except (yaml.YAMLError, RecursionError):
            raise expected from None
    if isinstance(value, str):
        parts = (part.rpartition(":") for part in value.split(";") if part.strip())
        pairs = [(name, [word.strip() for word in classes.split(",")]) for name, _, classes in parts]
    elif isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [("", group) for group in value] if isinstance(value, list | tuple) else []
    if not pairs or not all(isinstance(group, list | tuple) and len(group) > 1 for _, group in pairs):
        raise expected
    if not all(type(name) in (str, int) and name != "" for _, group in pairs for name in group):
        raise ValueError("a class's name is empty or is not text; in YAML, put quotes round names such as no or 1.5")
    groups = {str(name).strip() or str(i + 1): list(map(str, group)) for i, (name, group) in enumerate(pairs)}
    if len(groups) < len(pairs):
        raise ValueError("two tasks have the same name")
    return groups


PROTOCOL = tuple(key for key, field in Config.model_fields.items() if _IN_PROTOCOL in field.metadata)

CODE_DIGESTS = {key: f"{key}_digest" for key in ("method", "objective", "augmentation")}

# What each preset changes. All but `paper` are ours: docs/results.md says how they were chosen.
PRESETS: dict[str, dict[str, Any]] = {
    "lesson": {
        "dataset": "digits_fashion",
        "objective": "barlow",
        "train_per_class": 200,
        "valid_per_class": 150,
        "displacement": 1.5,
        "image_size": 16,
        "crop_min_area": 0.5,
        "replay_min_area": 0.5,
        "flip_probability": 0.0,
        "backbone": "convnet",
        "width": 8,
        "projector_dim": 128,
        "barlow_lambda": 0.03,
        "moco_queue": 256,
        "epochs": 40,
        "batch_size": 100,
        "optimizer": "adamw",
        "lr": 0.01,
        "weight_decay": 0.05,
        "memory_size": 100,
        "knn_k": 20,
        "device": "cpu",
    },
    "laptop": {
        "train_per_class": 1000,
        "image_size": 16,
        "crop_min_area": 0.4,
        "replay_min_area": 0.4,
        "backbone": "convnet",
        "width": 24,
        "projector_dim": 256,
        "moco_queue": 1024,
        "epochs": 40,
        "optimizer": "adamw",
        "lr": 0.003,
        "weight_decay": 0.1,
    },
    "paper": {},
    "adapt": {
        "dataset": "digits_fashion",
        "objective": "simclr",
        "image_size": 64,
        "crop_min_area": 0.4,
        "replay_min_area": 0.4,
        "blur_probability": 0.0,
        "backbone": "timm:resnet18.a1_in1k",
        "projector_dim": 512,
        "moco_queue": 256,
        "simclr_temperature": 0.7,
        "epochs": 1,
        "batch_size": 64,
        "optimizer": "adamw",
        "lr": 0.00005,
        "head_lr": 0.001,
        "weight_decay": 0.01,
        "knn_k": 20,
        "extendable": True,
    },
}

PRESETS["retention"] = PRESETS["laptop"] | {
    "objective": "simclr",
    "width": 16,
    "valid_per_class": 1000,
    "batch_size": 200,
    "lr": 0.01,
    "lr_schedule": "cosine",
    "weight_decay": 0.9,
}
# The `retention` preset's order of CIFAR-10. Its last tasks have no animals to remind the encoder of its first ones.
ANIMALS_FIRST = "bird, cat; deer, dog; frog, horse; airplane, automobile; ship, truck"

# The `lesson` preset's rate is too high for these objectives. docs/results.md says how each was chosen.
LESSON_RATES = {"byol": 0.001, "moco": 0.003, "simclr": 0.003}
