"""A setting that stands for a Python object, such as a network or an array."""

from typing import Any, Self

from ..errors import KitError

FROM_PYTHON = "python:"  # begins the text that describes an object which the caller passed


class Given(str):
    """The text that a result stores and compares, together with the object that it describes."""

    value: Any

    def __new__(cls, text: str, value: Any) -> Self:
        given = super().__new__(cls, text)
        given.value = value
        return given

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Only the text goes to another process."""
        return str, (str(self),)


def value_of(text: str, key: str) -> Any:
    """The object behind a setting. A setting that was read from a file has lost it."""
    if not isinstance(text, Given):
        raise KitError(f"{key}={text} describes an object that was passed from Python. Pass it again as {key}=.")
    return text.value
