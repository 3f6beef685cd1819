"""Reading a data pickle without letting it run code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

_ARRAY = np.zeros(1)
# NumPy has moved these helpers between modules, so take them from an array's own recipe.
_ALLOWED = {
    "_reconstruct": _ARRAY.__reduce__()[0],
    "_frombuffer": _ARRAY.__reduce_ex__(5)[0],
    "scalar": _ARRAY[0].__reduce__()[0],
    "ndarray": np.ndarray,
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
    with path.open("rb") as file:
        try:
            content = _PlainUnpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ValueError(str(error)) from None
    if not isinstance(content, dict):
        raise ValueError("it does not hold a dict")
    return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in content.items()}
