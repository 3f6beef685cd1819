"""From a method, a preset and the user's changes to one complete, checked Config."""

from collections.abc import Mapping
from typing import Any

from .config import PRESETS, Config
from .data import DATASETS, split_classes
from .errors import KitError, look_up, unknown
from .hardware import find_device
from .learner import Learner
from .methods import METHODS
from .objectives import OBJECTIVES

Method = str | type[Learner]


def find_method(method: Method) -> type[Learner]:
    if isinstance(method, type) and issubclass(method, Learner):
        return method
    return look_up("method", method, METHODS)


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

    def split(values: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
        own = {key: value for key, value in values.items() if key in learner.Settings.model_fields}
        shared = {key: value for key, value in values.items() if key not in own}
        return Config.parse(shared | {"method": name, "preset": preset}), own

    base = dict(look_up("preset", preset, PRESETS))
    config, _ = split(base | changes)
    dataset = look_up("dataset", config.dataset, DATASETS)
    if not dataset.displaceable:
        base["displacement"] = 0.0
    config, own = split(base | learner.defaults(config) | changes)
    config = config.model_copy(update={"tasks": config.tasks or dataset.tasks})

    objective = look_up("objective", config.objective, OBJECTIVES)
    if missing := learner.needs - objective.provides:
        raise KitError(
            f"{name} needs {', '.join(sorted(missing))}, which the objective {config.objective} does not provide. "
            "Choose another objective."
        )
    split_classes(config)
    find_device(config.device)
    config = config.model_copy(update={"settings": learner.Settings.parse(own).model_dump(mode="json")})
    learner.check(config)
    return config


def _check_names(changes: Mapping[str, Any], name: str, learner: type[Learner]) -> None:
    own, shared = learner.Settings.model_fields.keys(), Config.model_fields.keys()
    if clashes := own & shared:
        raise KitError(f"{name}'s Settings reuse {', '.join(sorted(clashes))}, which Config has. Rename them.")
    known = (own | shared) - {"settings", "method", "preset"}
    for key in changes:
        if key not in known:
            owners = [other for other, method in METHODS.items() if key in method.Settings.model_fields]
            if owners:
                raise KitError(f"{key} is a setting of {', '.join(owners)}, not of {name}. Leave it out.")
            raise unknown("key", key, known)
