"""Ending a task's epochs once held-out accuracy has stopped rising."""

import copy
import math
from typing import Any

from torch.optim import Optimizer

from ..learner import Learner


class EarlyStopping:
    def __init__(self, learner: Learner, patience: int) -> None:
        self._parts: list[Learner | Optimizer] = [learner, *learner.optimizers.values()]
        self._patience, self._waited, self._best = patience, 0, -math.inf
        self._states: list[Any] = []

    def is_over(self, accuracy: float) -> bool:
        """Call after each epoch. True after `patience` epochs in a row without a new best."""
        if accuracy > self._best:
            self._best, self._waited = accuracy, 0
            self._states = copy.deepcopy([part.state_dict() for part in self._parts])
        else:
            self._waited += 1
        return self._waited >= self._patience

    def restore_best(self) -> None:
        for part, state in zip(self._parts, self._states, strict=True):
            part.load_state_dict(state)

    def state_dict(self) -> dict[str, Any]:
        return {"waited": self._waited, "best": self._best, "states": self._states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waited, self._best, self._states = state["waited"], state["best"], state["states"]
