"""An exercise, and how a student's answer is fitted to the place of the library's function."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from torch import Tensor

Function = Callable[..., Any]
Trial = Callable[[Function], None]  # raises Mistake if the answer fails it


def _call(answer: Function, *arguments: Any) -> Any:
    return answer(*arguments)


@dataclass(frozen=True)
class Exercise:
    lesson: str
    solution: Function
    returns: Callable[[Any, Tensor | None], Any]  # one of the functions in converters.py
    hint: str  # for a wrong value that matches no known slip
    trials: Sequence[Trial]
    adapter: Function = _call  # calls the answer, adding any step that the library needs and the lesson leaves out

    @property
    def name(self) -> str:
        return self.solution.__name__

    def fitted(self, answer: Function) -> Function:
        """The answer with the library's argument names, defaults and return type."""
        signature, call = inspect.signature(self.solution), _by_position(answer)

        @wraps(answer)
        def fitted(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            first = bound.args[0]
            return self.returns(self.adapter(call, *bound.args), first if isinstance(first, Tensor) else None)

        vars(fitted).update(__signature__=signature, _answer=answer)
        fitted.__name__ = self.name
        return fitted


def unfitted(function: Function) -> Function:
    """The student's own function, if this is what `Exercise.fitted` made of it."""
    answer: Function = getattr(function, "_answer", function)
    # A decorator copies the attribute, and is then an answer in its own right.
    return answer if answer is getattr(function, "__wrapped__", None) else function


def _by_position(answer: Function) -> Function:
    """Takes every argument by position, even those that the answer has made keyword-only."""
    try:
        parameters = inspect.signature(answer).parameters.values()
    except ValueError:  # a built-in
        return answer
    leading = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    keywords = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    if not keywords or any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return answer
    return lambda *values: answer(*values[:leading], **dict(zip(keywords, values[leading:], strict=False)))
