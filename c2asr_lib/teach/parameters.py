"""Reading a notebook's parameters: papermill's additions, and each value as its declared type."""

import ast
import contextlib
import re
import sys
from collections.abc import Mapping
from typing import Any

from ..config import Config
from ..errors import unknown
from ..methods import METHODS, find_method, methods_with

DECLARED = ("preset", "seed", "device", "out_dir", "data_dir", "overrides")
OWN_PARAMETERS = {"07_reproduction": ("records",)}
OWN_PRESETS = {"09_adapt": "adapt"}  # the others start at `lesson`
METHOD_KEYS = {key for name in METHODS for key in find_method(name).Settings.model_fields}
_KEYS = (Config.model_fields.keys() | METHOD_KEYS) - {"method", "preset", "settings"}


def convert(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as its key's declared type. A key may belong to Config, or to any built-in method."""
    converted = {}
    for key, value in overrides.items():
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
        owner = Config if key in Config.model_fields else find_method(methods_with(key)[0]).Settings
        converted[key] = getattr(owner.parse({key: value}), key)
    return converted


def injected(lesson: str) -> dict[str, Any]:
    """The settings that papermill added to the declared parameters. We refuse a mistyped one; it would only warn."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return {}
    for source in reversed(shell.history_manager.input_hist_parsed):
        if source.startswith("# Parameters\n"):  # how papermill heads its cell
            return _settings_in(source, shell.user_ns, {*DECLARED, *OWN_PARAMETERS.get(lesson, ())})
        if re.match(r"(?ms)preset = .*^overrides = ", source):  # the lesson's own cell has run since
            break
    return {}


def _settings_in(source: str, namespace: Mapping[str, Any], declared: set[str]) -> dict[str, Any]:
    settings = {}
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Assign):
            continue
        name = ast.unparse(statement.targets[0])
        if name in declared or name.startswith("PAPERMILL_"):
            continue
        if name not in _KEYS:
            raise unknown("parameter", name, declared | _KEYS)
        settings[name] = namespace.get(name)
        with contextlib.suppress(ValueError):  # the literal is safer, since a later cell may reuse the name
            settings[name] = ast.literal_eval(statement.value)
    return settings
