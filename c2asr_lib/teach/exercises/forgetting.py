"""The exercises of lesson 00."""

from ...methods.agem import project
from ...metrics import mean_forgetting
from . import converters
from .exercise import Exercise
from .trials import Case, floats

_LESSON = "00_forgetting"
_R = floats([2, 1, -2])  # r · r = 9
_ONLY_IN_CONFLICT = "Here g · r is not negative, so there is no conflict, and g must come back as it is."

EXERCISES = (
    Exercise(
        _LESSON,
        mean_forgetting,
        converters.number,
        "For each task but the last, take the best score in its column, less the score in the last row. Average those.",
        [
            Case(
                ([[70.0], [90.0, 60.0], [50.0, 80.0, 40.0], [60.0, 50.0, 70.0, 95.0]],),
                (30 + 30 + 0) / 3,
                [
                    (60 / 4, "The last task has had no time to be forgotten. Average over T − 1 tasks, not T."),
                    (60, "That is the sum of the drops. Take their mean."),
                    (-10 / 3, "Measure from each task's best score, which need not be its first."),
                    (20 / 3, "Measure from each task's best score, which need not be its first."),
                    (30 / 3, "That is DualNet's FM. Here the best score may be the last one, so no drop is negative."),
                    (-20, "The sign is reversed. A drop is the best score less the final one."),
                    (0.2, "Leave the scores in percent."),
                ],
            ),
            Case(([[90.0], [65.0, 80.0]],), 25),
            Case(([[50.0], [40.0, 60.0], [45.0, 75.0, 30.0]],), (5 + 0) / 2),
        ],
    ),
    Exercise(
        _LESSON,
        project,
        converters.tensor,
        "If g · r < 0, return g − (g · r) / (r · r) × r. Otherwise return g.",
        [
            Case(
                (floats([-1, -4, 6]), _R),  # g · r = −18
                [3, -2, 2],
                [
                    (
                        [-5, -6, 10],
                        "The sign is reversed: subtract the part along r. The result should have g · r = 0.",
                    ),
                    ([11, 2, -6], "Divide by r · r, the squared length of r, and not by its length."),
                    ([35, 14, -30], "The division by r · r is missing."),
                    ([-1, -4, 6], "g came back unchanged, but g · r is negative here, which is a conflict."),
                    ([-4, -2, 4], "That is the part of g along r. Return what is left of g without it."),
                ],
            ),
            Case((floats([1, 4, -6]), _R), [1, 4, -6], hint=_ONLY_IN_CONFLICT),
            Case((floats([3, -1]), floats([1, 1])), [3, -1], hint=_ONLY_IN_CONFLICT),
            Case((floats([0.3, -0.1]), floats([0, 0.2])), [0.3, 0]),
            Case((floats([1, 2]), floats([0, 0])), [1, 2], hint=_ONLY_IN_CONFLICT),
        ],
    ),
)
