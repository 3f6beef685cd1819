"""Finding what a user names as `file.py:name` or `package.module:name`."""

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import KitError


def names_code(text: str) -> bool:
    place, _, name = text.rpartition(":")
    return name.isidentifier() and (place.endswith(".py") or all(map(str.isidentifier, place.split("."))))


def locate_code(text: str) -> str:
    """The same name, with a file's path made absolute. Nothing is run."""
    place, _, name = text.rpartition(":")
    return f"{_source_file(text)}:{name}" if place.endswith(".py") else text


def source_digest(text: str) -> str:
    """Of the one file that is named, and not of the files that it imports."""
    return hashlib.sha256(_source_file(text).read_bytes()).hexdigest()[:32]


def import_code(text: str) -> Any:
    place, _, name = text.rpartition(":")
    file = _source_file(text)
    try:
        module = _run_file(file, source_digest(text)) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:  # the user's code can raise anything
        raise KitError(f"Importing {place} raised {error!r}. Mend it, and run again.") from error
    if not hasattr(module, name):
        raise KitError(f"{place} defines nothing called {name!r}. Check the name after the colon.")
    return getattr(module, name)


def _source_file(text: str) -> Path:
    place = text.rpartition(":")[0]
    if place.endswith(".py"):
        file = Path(place).expanduser().resolve()
        if not file.is_file():
            raise KitError(f"{text} names the file {file}, which does not exist. Check the path.")
        return file
    try:
        found = importlib.util.find_spec(place)
    except ImportError:
        found = None
    if found is None or found.origin is None:
        raise KitError(f"{text} names the module {place}, which is not installed. For a file, write file.py:name.")
    return Path(found.origin)


def _run_file(file: Path, digest: str) -> ModuleType:
    """Each version of a file is a module of its own, so an edit takes effect without a restart."""
    name = f"{file.stem}_{digest}".replace(".", "_")
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        if str(file.parent) not in sys.path:  # so that it can import its neighbours, as a script can
            sys.path.append(str(file.parent))
        try:
            exec(compile(file.read_bytes(), file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
