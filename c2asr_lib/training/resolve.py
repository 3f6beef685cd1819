"""From a method, a preset and the user's changes to one complete, checked Config."""

from collections.abc import Mapping
from typing import Any

from ..config import LESSON_RATES, PRESETS, Config
from ..data import find_dataset, locate_dataset, split_classes
from ..errors import KitError, look_up, unknown
from ..learner import Learner
from ..methods import METHODS, Method, find_method, methods_with
from ..objectives import OBJECTIVES
from ..support.hardware import find_device

_DEFAULT_ROUNDS = 4


def configure(method: Method, preset: str, changes: Mapping[str, Any]) -> Config:
    """Later layers win: Config's defaults, the preset, the method's defaults, then `changes`.

    A method's own settings may stand beside the other keys, or in a dict under "settings".
    """
    learner = find_method(method)
    name = method if isinstance(method, str) else learner.__name__
    changes = dict(changes)
    nested = changes.pop("settings", None) or {}
    if not isinstance(nested, Mapping):
        raise KitError(f"settings={nested!r} is not a dict. Give each setting under its own name.")
    changes = {**nested, **changes}
    _check_names(changes, name, learner)

    def build(values: Mapping[str, Any]) -> Config:
        own = {key: value for key, value in values.items() if key in learner.Settings.model_fields}
        shared = {key: value for key, value in values.items() if key not in own}
        settings = learner.Settings.parse(own).model_dump(mode="json")
        return Config.parse(shared | {"method": name, "preset": preset, "settings": settings})

    base = look_up("preset", preset, PRESETS)
    config = build(base | changes)
    if "dataset" in changes:
        changes["dataset"] = locate_dataset(config.dataset)
    # One default can depend on another: the method picks the dataset, and the dataset its memory's size.
    for _ in range(_DEFAULT_ROUNDS):
        methods_own = learner.defaults(config)
        defaults = _fit_preset(base, config) | methods_own | _fit_cap(config, methods_own, base)
        tuned = learner.tuned.get(preset, {})
        defaults |= {**tuned.get(config.objective, {}), **tuned.get(config.setting, {})}
        config = build(base | defaults | changes)
    config = config.model_copy(update={"tasks": config.tasks or find_dataset(config).tasks})

    _check_pairing(config, learner)
    split_classes(config)
    find_device(config.device)
    learner.check(config)
    return config


def _fit_preset(preset: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """What the preset changes for the run's dataset and objective. It never asks for images that are not there."""
    dataset = find_dataset(config)
    defaults: dict[str, Any] = {} if dataset.displaceable else {"displacement": 0.0}
    valid_per_class = preset.get("valid_per_class", Config.model_fields["valid_per_class"].default)
    if not dataset.uneven and valid_per_class > dataset.per_class / 2:
        defaults["valid_per_class"] = dataset.per_class // 10
    if dataset.uneven and config.evaluate_on == "valid":
        defaults["valid_per_class"] = max(1, min(valid_per_class, dataset.per_class // 5))
    if (config.preset, config.dataset) == ("paper", "tinyimagenet"):
        defaults["memory_size"] = 256
    if config.preset == "lesson" and config.objective in LESSON_RATES:
        defaults["lr"] = LESSON_RATES[config.objective]
    return defaults


def _fit_cap(config: Config, *layers: Mapping[str, Any]) -> dict[str, Any]:
    """The first of the layers' values of train_per_class that the dataset can fill, or else all of its images."""
    dataset = find_dataset(config)
    room = dataset.per_class - (config.valid_per_class if config.evaluate_on == "valid" else 0)
    caps = (layer["train_per_class"] for layer in layers if "train_per_class" in layer)
    return {"train_per_class": next((cap for cap in caps if cap is None or cap <= room or dataset.uneven), None)}


def _check_pairing(config: Config, learner: type[Learner]) -> None:
    name, provided = config.method, look_up("objective", config.objective, OBJECTIVES).provides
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
    if config.labelled_fraction < 1 and not learner.copes_without_labels:
        able = [other for other in METHODS if find_method(other).copes_without_labels]
        raise KitError(f"{name} has no semi-supervised form. labelled_fraction below 1 is for: {', '.join(able)}.")
    if config.labelled_fraction < 1 and config.epochs > 1:
        raise KitError("labelled_fraction below 1 withholds the labels of whole batches of one pass. Use epochs=1.")


def _check_names(changes: Mapping[str, Any], name: str, learner: type[Learner]) -> None:
    own, shared = learner.Settings.model_fields.keys(), Config.model_fields.keys()
    if clashes := own & shared:
        raise KitError(f"{name}'s Settings reuse {', '.join(sorted(clashes))}, which Config has. Rename them.")
    known = (own | shared) - {"settings", "method", "preset"}
    for key in changes:
        if key not in known:
            if owners := methods_with(key):
                raise KitError(f"{key} is a setting of {', '.join(owners)}, not of {name}. Leave it out.")
            raise unknown("key", key, known)
