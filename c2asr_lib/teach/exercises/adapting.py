"""The exercise of lesson 09."""

from ...methods.average import blend
from . import converters
from .exercise import Exercise
from .trials import Case, floats

EXERCISES = (
    Exercise(
        "09_adapt",
        blend,
        converters.tensor,
        "Return earlier_share × earlier + (1 − earlier_share) × theta.",
        [
            Case(
                (floats([8, 0, -4]), floats([4, 12, -4]), 0.25),
                [7, 3, -4],
                [
                    ([5, 9, -4], "The shares are swapped. α is the share of the earlier weights."),
                    ([6, 6, -4], "That is the plain mean. Give the earlier weights the share α."),
                    ([9, 3, -5], "The two shares must add up to 1, so multiply θ by 1 − α."),
                    ([9, -3, -4], "That moves away from the earlier weights. Move towards them."),
                ],
            ),
            Case((floats([[1, 2], [3, 4]]), floats([[11, 2], [-7, 9]]), 0.8), [[9, 2], [-5, 8]]),
            Case((floats([1, 2]), floats([5, 7]), 0.0), [1, 2], hint="With α = 0, θ must come back as it is."),
        ],
    ),
)
