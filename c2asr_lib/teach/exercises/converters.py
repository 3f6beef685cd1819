"""Turning what an answer returns into the type that the library needs.

A converter is also given the answer's first argument, if that is a tensor, for its device and precision.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import KitError


class Unusable(KitError):
    """An answer returned something that the library cannot use. The message is the hint."""

    def __init__(self, value: Any, hint: str) -> None:
        super().__init__(hint)
        self.value = value


def numbers(value: Any) -> Tensor:
    """A tensor as it is, gradient and all. Numbers in any other form become one."""
    if value is None:
        raise Unusable(value, "It returned nothing. Is a `return` missing?")
    if isinstance(value, Tensor):
        return value
    try:
        if isinstance(value, list | tuple | range | Iterator):
            parts = [numbers(part) for part in value]
            return torch.stack(parts) if parts else torch.zeros(0)
        if not isinstance(value, str | bytes):
            return torch.from_numpy(np.array(value, dtype=np.float64))
    except (TypeError, ValueError, RuntimeError):
        pass
    raise Unusable(value, "It should return numbers and nothing else, in the shape that the docstring gives.")


def tensor(value: Any, like: Tensor | None) -> Tensor:
    assert like is not None
    return numbers(value).to(like.device, torch.promote_types(like.dtype, torch.float32))


def same_type(value: Any, like: Tensor | None) -> Tensor:
    return numbers(value).to(like)


def doubles(value: Any, like: Tensor | None) -> Tensor:
    return numbers(value).cpu().double()


def loss(value: Any, like: Tensor | None) -> Tensor:
    return _single(value, tensor(value, like))


def number(value: Any, like: Tensor | None) -> float:
    return float(_single(value, numbers(value).detach()))


def number_pair(value: Any, like: Tensor | None) -> tuple[float, ...]:
    return tuple(_pair(value, doubles(value, like)).tolist())


def whole_tensor(value: Any, like: Tensor | None) -> Tensor:
    found = numbers(value)
    if found.is_floating_point() and not (found.frac() == 0).all():
        raise Unusable(value, "These should be whole numbers.")
    return found.long() if like is None else found.long().to(like.device)


def whole_list(value: Any, like: Tensor | None) -> list[int]:
    return whole_tensor(value, like).tolist()


def whole_pair(value: Any, like: Tensor | None) -> tuple[int, ...]:
    return tuple(_pair(value, whole_tensor(value, like)).tolist())


def nothing(value: Any, like: Tensor | None) -> None:
    return None


def _single(value: Any, found: Tensor) -> Tensor:
    if found.numel() != 1:
        raise Unusable(value, f"It should return one number, and gave {found.numel()}. Is a mean or a sum missing?")
    return found.reshape(())


def _pair(value: Any, found: Tensor) -> Tensor:
    if found.shape != (2,):
        raise Unusable(value, "It should return two numbers.")
    return found
