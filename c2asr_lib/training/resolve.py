"""From a method, a preset and the user's changes to one complete, checked Config."""

from collections.abc import Mapping
from typing import Any

from ..config import ANIMALS_FIRST, CODE_DIGESTS, KIT_BACKBONES, LESSON_RATES, PRESETS, Config
from ..data import as_dataset, default_scenario, find_dataset, locate_dataset, split_classes, usual_hold_out
from ..errors import KitError, look_up, unknown
from ..learner import Learner
from ..methods import METHODS, Method, find_method, methods_with
from ..models import Imported
from ..objectives import OBJECTIVES, find_objective
from ..online.base import OnlineLearner
from ..online.slow import SlowSettings
from ..support.given import Given
from ..support.hardware import find_device
from .backbones import check_backbone, locate_backbone
from .own_code import as_setting, check_digests, is_same_objective, with_digests

Values = Mapping[str, Any]

_LARGEST: dict[type, float] = {int: 1e10, float: 1e30}
_NAMING_THE_RUN = {"method", "preset", "seed", "settings", *CODE_DIGESTS.values()}
# The published rows that the C²ASR paper takes from LUMP's, whose runs had twice the batch and the rate.
_RUN_BY_LUMP = {
    "method": ("finetune", "multitask", "lump", "si", "der", "pnn", "agem", "gss"),
    "dataset": ("cifar10", "cifar100", "tinyimagenet"),
    "objective": ("simsiam", "barlow", "supervised"),
}


def configure(method: Method, preset: str, changes: Values) -> Config:
    """Each stage runs once, sees the stages before it and the user's changes, and overrides those stages:

    1. the preset;
    2. the method's `own_preset`, which may choose another dataset or objective;
    3. the method's `defaults`;
    4. the method's `tuned` values.

    The user's changes win over all four. A method's own settings may stand among them, or in a dict under "settings".
    Nothing is imported here, so a request that may name a user's file goes through `with_code` first.
    """
    name, given = as_setting("method", method), flattened(changes)
    learner = find_method(name)
    _check_names(given, name, learner)
    if "backbone" in given and "backbone" not in learner.Settings.model_fields:
        given["backbone"] = locate_backbone(given["backbone"])
    base = {**look_up("preset", preset, PRESETS), "method": name, "preset": preset}
    if "dataset" in given and "dataset" not in learner.Settings.model_fields:
        size = build_config(learner, base, {key: given[key] for key in given.keys() & {"image_size"}}).image_size
        given["dataset"] = as_dataset(given["dataset"], size)
    _check_magnitudes(asked := build_config(learner, base, given))
    if "scenario" not in asked.model_fields_set:
        base["scenario"] = default_scenario(asked)

    def fitted(chosen: Values) -> Config:
        """The settings so far, with the preset's values for the dataset and the objective that they name."""
        draft = build_config(learner, base, {**chosen, **given})
        config = build_config(
            learner, base | _fit_preset(base, draft) | _fit_backbone(draft, given), {**chosen, **given}
        )
        cap = {} if "train_per_class" in given else {"train_per_class": _fit_cap(config, chosen, base)}
        return config.model_copy(update={"dataset": locate_dataset(config.dataset), **cap})

    chosen = learner.own_preset(build_config(learner, base, given))
    chosen = chosen | learner.defaults(fitted(chosen))
    config = fitted(chosen | _tuned(learner, build_config(learner, base, chosen | given)))
    config = config.model_copy(update={"tasks": config.tasks or find_dataset(config).tasks})
    if "hold_out" not in config.model_fields_set:
        config = config.model_copy(update={"hold_out": usual_hold_out(config)})

    if "extendable" not in given and not _can_be_extended(config, learner):
        config = config.model_copy(update={"extendable": False})

    if config.extends is not None:
        raise KitError("extends is set by `extend`, which trains a finished run on further tasks. Leave it out.")
    asked, config = config, with_digests(config)
    check_digests(config, vars(asked))
    check_backbone(config)
    _check_config(config, learner)
    return config


def configure_new_tasks(earlier: Config, learner: type[Learner], changes: Values) -> Config:
    """A finished run's settings, with those that described its own tasks replaced."""
    cleared = dict.fromkeys(("tasks", "task_order", "task_groups", "stop_after", "class_order_seed"))
    cleared["image_root"] = None  # under the old root, the new list's names might find the old images
    changes = {**changes, "dataset": as_dataset(changes["dataset"], earlier.image_size)}
    usual = {"score_copies": False, "read_as": "current"}  # the earlier images may have needed otherwise
    config = with_digests(Config.parse({**earlier.model_dump(), **cleared, **usual, **changes}))
    _check_magnitudes(config)
    config = config.model_copy(update={"dataset": locate_dataset(config.dataset)})
    if config.scenario == "class" and "scenario" not in changes:  # folders of tasks must not pass for classes
        config = config.model_copy(update={"scenario": default_scenario(config)})
    dataset = find_dataset(config)
    fitted = {"tasks": config.tasks or dataset.tasks, "displacement": config.displacement * dataset.displaceable}
    config = config.model_copy(update=fitted | ({} if "hold_out" in changes else {"hold_out": usual_hold_out(config)}))
    _check_config(config, learner)
    return config


def _check_config(config: Config, learner: type[Learner]) -> None:
    _check_pairing(config, learner)
    _check_online(config, learner)
    if config.warmup_epochs >= config.epochs:
        raise KitError(
            f"warmup_epochs={config.warmup_epochs:g} leaves nothing of epochs={config.epochs} after the warm-up. "
            "Give more epochs, or a shorter warm-up, which may be a fraction of an epoch."
        )
    split_classes(config)
    find_device(config.device)
    learner.check(config)


def flattened(changes: Values) -> dict[str, Any]:
    """The changes, with those under "settings" beside the others."""
    nested = changes.get("settings") or {}
    if not isinstance(nested, Mapping):
        raise KitError(f"settings={nested!r} is not a dict. Give each setting under its own name.")
    return {**nested, **{key: value for key, value in changes.items() if key != "settings"}}


def build_config(learner: type[Learner], base: Values, changes: Values) -> Config:
    """A change goes to the method if its Settings have that key, so that a new key of Config breaks no method."""
    own = {key: value for key, value in changes.items() if key in learner.Settings.model_fields}
    shared = {key: as_setting(key, value) for key, value in changes.items() if key not in own}
    return Config.parse({**base, **shared, "settings": learner.Settings.parse(own).model_dump(mode="json")})


def _tuned(learner: type[Learner], config: Config) -> dict[str, Any]:
    at_preset = learner.tuned.get(config.preset, {})
    return {**at_preset.get(config.objective, {}), **at_preset.get(config.setting, {})}


def _fit_preset(preset: Values, config: Config) -> dict[str, Any]:
    """What the preset changes for the run's dataset and objective. It never asks for images that are not there."""
    dataset = find_dataset(config)
    defaults: dict[str, Any] = {} if dataset.displaceable else {"displacement": 0.0}
    valid_per_class = preset.get("valid_per_class", Config.model_fields["valid_per_class"].default)
    if config.scenario == "class" and not dataset.uneven and valid_per_class > dataset.per_class / 2:
        defaults["valid_per_class"] = dataset.per_class // 10
    if config.scenario == "class" and dataset.uneven and config.evaluate_on == "valid":
        defaults["valid_per_class"] = dataset.to_validate(valid_per_class)
    if (config.preset, config.dataset) == ("paper", "tinyimagenet"):
        defaults["memory_size"] = 256
    if config.preset == "paper" and all(getattr(config, key) in among for key, among in _RUN_BY_LUMP.items()):
        defaults |= {"batch_size": 256, "lr": 0.03}
    if config.preset == "lesson" and config.objective in LESSON_RATES:
        defaults["lr"] = LESSON_RATES[config.objective]
    is_usual_split = config.tasks in (None, dataset.tasks) and config.class_order_seed is None
    if (config.preset, config.dataset, config.scenario) == ("retention", "cifar10", "class") and is_usual_split:
        defaults["task_groups"] = ANIMALS_FIRST
    return defaults


def _fit_backbone(config: Config, given: Values) -> dict[str, Any]:
    """An imported backbone starts from its weights. Training its statistics would undo much of what they know."""
    pretrained = config.pretrained if "pretrained" in given else config.backbone not in KIT_BACKBONES
    defaults: dict[str, Any] = {"pretrained": pretrained, "freeze_statistics": pretrained}
    if isinstance(earlier := getattr(config.backbone, "value", None), Imported):
        defaults["image_size"] = earlier.design.image_size
    return defaults


def _can_be_extended(config: Config, learner: type[Learner]) -> bool:
    return not learner.pools_tasks and "labels" not in find_objective(config.objective).provides


def _fit_cap(config: Config, *layers: Values) -> int | None:
    """The first of the layers' values of train_per_class that the dataset can fill, or else None for all images."""
    dataset = find_dataset(config)
    room = dataset.per_class - (config.valid_per_class if config.evaluate_on == "valid" else 0)
    caps = (layer["train_per_class"] for layer in layers if "train_per_class" in layer)
    return next(
        (cap for cap in caps if cap is None or cap <= room or dataset.uneven or config.scenario != "class"), None
    )


def _check_pairing(config: Config, learner: type[Learner]) -> None:
    name, provided = config.method, find_objective(config.objective).provides
    if config.augmentation is not None and not isinstance(config.augmentation, Given):
        raise KitError(f"Unknown augmentation {config.augmentation!r}. Give your own, as in file.py:name.")
    accepted = [as_setting("objective", objective) for objective in learner.objectives]
    if accepted and not any(is_same_objective(config.objective, objective) for objective in accepted):
        raise KitError(f"{name} has no form for the objective {config.objective}. Choose from: {', '.join(accepted)}.")
    if missing := learner.needs - provided - {"task_ids"}:
        fitting = [other for other, objective in OBJECTIVES.items() if missing <= objective.provides]
        raise KitError(
            f"{name} needs {' and '.join(sorted(missing)).replace('_', ' ')}, which the objective {config.objective} "
            f"does not provide. Choose from: {', '.join(fitting) or 'none that the kit has'}."
        )
    if "task_ids" in learner.needs and config.setting == "task_free":
        raise KitError(
            f"{name} needs each image's task identity to make a prediction, and setting=task_free withholds it. "
            "Use setting=task_aware, or another method."
        )
    if config.scorer == "classifier" and "labels" not in provided:
        raise KitError(f"The objective {config.objective} trains no classifier to score. Use scorer=knn.")
    if config.extendable and not _can_be_extended(config, learner):
        cause = "it trains on all tasks at once" if learner.pools_tasks else "its classifier's outputs are fixed"
        raise KitError(
            f"A run of {name} under {config.objective} cannot be extended, as {cause}. Leave extendable out."
        )
    if config.labelled_fraction < 1 and not learner.copes_without_labels:
        able = [other for other in METHODS if find_method(other).copes_without_labels]
        raise KitError(f"{name} has no semi-supervised form. labelled_fraction below 1 is for: {', '.join(able)}.")
    if config.labelled_fraction < 1 and config.epochs > 1:
        raise KitError("labelled_fraction below 1 withholds the labels of whole batches of one pass. Use epochs=1.")


def _check_online(config: Config, learner: type[Learner]) -> None:
    """The DualNet paper's methods have losses of their own, and by default draw no views."""
    if not issubclass(learner, OnlineLearner):
        return
    if config.objective != "supervised":
        raise KitError(f"{config.method} has its own loss, so it cannot use {config.objective}. Leave objective out.")
    learns_slowly = issubclass(learner.Settings, SlowSettings) and config.settings.get("self_supervised", True)
    if config.augmentation and not (config.settings["augment"] or learns_slowly):
        raise KitError(f"{config.method} would never use {config.augmentation}. Set augment=true as well.")


def _check_magnitudes(config: Config) -> None:
    """PyTorch overflows on larger numbers. The fields have no such bound, since stored runs are read through them."""
    for key, value in (config.flat() if config.method in METHODS else config.model_dump()).items():
        if type(value) in _LARGEST and value > _LARGEST[type(value)]:
            raise KitError(f"{key} is past the limit of {_LARGEST[type(value)]:.0e}. Choose a smaller value.")


def _check_names(changes: Values, name: str, learner: type[Learner]) -> None:
    own, shared = learner.Settings.model_fields.keys(), Config.model_fields.keys()
    if clashes := own & _NAMING_THE_RUN:
        raise KitError(f"{name}'s Settings reuse {', '.join(sorted(clashes))}, which names the run. Rename it.")
    known = (own | shared) - {"settings", "method", "preset"}
    for key in changes:
        if key not in known:
            if owners := methods_with(key):
                raise KitError(f"{key} is a setting of {', '.join(owners)}, not of {name}. Leave it out.")
            raise unknown("key", key, known)
