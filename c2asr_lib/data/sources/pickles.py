"""Reading a data pickle without letting it run code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from ...support.limits import check_memory

_ARRAY = np.zeros(1)
# NumPy has moved these helpers between modules, so take them from an array's own recipe.
_ALLOWED = {
    "_reconstruct": lambda *_: np.empty(0),  # pickle then fills in the real shape and bytes
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": _ARRAY[0].__reduce__()[0],
    "ndarray": None,  # only ever passed to `_reconstruct`; if called, it could take raw bytes for objects
    "dtype": np.dtype,
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ALLOWED:
            return _ALLOWED[name]
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in old protocols
            return lambda text, encoding: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, but only plain data is loaded")


def read_plain_pickle(path: Path) -> dict[str, Any]:
    """A dict of built-in containers and NumPy arrays, with text keys. Anything else is a ValueError."""
    content = _load(path)
    if not isinstance(content, dict):
        raise ValueError("it does not hold a dict")
    return {as_text(key): value for key, value in content.items()}


def read_plain_list(path: Path) -> list[str]:
    content = _load(path)
    if not isinstance(content, list) or not all(isinstance(item, str | bytes) for item in content):
        raise ValueError("it does not hold a list of names")
    return [as_text(item) for item in content]


def as_text(value: Any) -> Any:
    """Python 2's strings become bytes in a pickle that Python 3 has saved again."""
    return value.decode("latin1") if isinstance(value, bytes) else value


def _load(path: Path) -> object:
    check_memory(path, path.stat().st_size)
    with path.open("rb") as file:
        try:
            return _PlainUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ValueError(str(error) or type(error).__name__) from None
