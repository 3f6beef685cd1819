"""The exercises of lesson 05."""

from math import cos, pi, sin

from ...losses import continuity_loss, cosine_warmup, symmetric_similarity
from . import converters
from .exercise import Exercise
from .shared import similarity_trials
from .trials import Case, Gradients, floats

_LESSON = "05_c2asr"
_THREE_TEACHERS = floats([0.6, 1, -0.4]), floats([1.9, 0.5, 0.6]), 4.0  # the sums are 1.2 and 3
_QUARTER_WAY = (1 - 0.5**0.5) / 2

EXERCISES = (
    Exercise(
        _LESSON,
        symmetric_similarity,
        converters.loss,
        "Add the mean cosine of a1 with y2 to that of a2 with y1.",
        similarity_trials(
            "a",
            "y",
            scale=1,
            own_slips=[
                (0.59, "S adds the two terms. The ½ comes later, in Eq. 8."),
                *((value, "S is an agreement and not a loss, so it has no minus sign.") for value in (-1.18, -0.59)),
            ],
        ),
    ),
    Exercise(
        _LESSON,
        continuity_loss,
        converters.loss,
        "Take s_current − β × s_replayed for each past task, average over those tasks, and halve.",
        [
            Case(
                _THREE_TEACHERS,
                (1.2 - 4 * 3) / 6,
                [
                    (-10.8 / 3, "The 2 in Eq. 8's denominator is missing."),
                    (-10.8 / 2, "That sums over the past tasks. Take the mean."),
                    (-10.8, "Divide by 2(t − 1), which is twice the number of past tasks."),
                    *(
                        (-10.8 / n, "Each argument has t − 1 entries already. Divide by twice its length.")
                        for n in (4, 8)
                    ),
                    (10.8 / 6, "The signs are reversed. Minimising must lower s_current and raise s_replayed."),
                    ((1.2 + 4 * 3) / 6, "The pull is subtracted, so that minimising raises s_replayed."),
                    ((4 * 1.2 - 3) / 6, "β weighs the pull, s_replayed, and not the push."),
                    ((1.2 - 3) / 6, "β was not used."),
                ],
            ),
            Case((floats([0.5]), floats([1.8]), 0.5), (0.5 - 0.9) / 2),
            Gradients(_THREE_TEACHERS, flowing=["s_current", "s_replayed"]),
        ],
    ),
    Exercise(
        _LESSON,
        cosine_warmup,
        converters.number,
        "(1 − cos(π × progress)) / 2 runs from 0 to 1. Use it as the share of the way from start to end.",
        [
            Case(
                (0.25, 2.0, 7.0),
                2 + 5 * _QUARTER_WAY,
                [
                    (2 + 5 * 0.25, "That is a straight line. The rise should follow half a cosine."),
                    (7 - 5 * _QUARTER_WAY, "That runs backwards, from end to start."),
                    (2 + 10 * _QUARTER_WAY, "1 − cos runs from 0 to 2, so halve it."),
                    (5 * _QUARTER_WAY, "That starts from 0. Add `start`."),
                    (2 + 7 * _QUARTER_WAY, "The rise is end − start, and not end."),
                    (2 + 5 * (1 - cos(0.25)) / 2, "The angle is π × progress."),
                    (2 + 5 * 0.5, "That is a whole cosine. Half of one runs from 0 to π."),
                    *(
                        (2 + 5 * share, "That is a quarter of a wave. Half a cosine is flat at both ends.")
                        for share in (sin(pi / 8), 1 - cos(pi / 8))
                    ),
                ],
            ),
            Case((0.0, 2.0, 7.0), 2),
            Case((1.0, 2.0, 7.0), 7),
            Case((2 / 3, 1.0, 0.2), 1 - 0.8 * 0.75),
        ],
    ),
)
