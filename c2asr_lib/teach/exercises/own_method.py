"""The exercises of lesson 08."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...buffers.reservoir import reservoir_slots
from ...evaluation.intervals import paired_interval
from . import converters
from .exercise import Exercise
from .trials import Case

_LESSON = "08_your_own_method"
_EVENLY = "Evenly spread draws must give each of 0…before equally often, which is before + 1 choices."
_ROOM = "While before < capacity there is room, and the image takes slot `before`, whatever its draw."


def _slots(
    before: list[int],
    draws: list[float],
    capacity: int,
    expected: list[int],
    slips: Sequence[tuple[list[int], str]] = (),
    hint: str | None = None,
) -> Case:
    """Right answers may differ on which draw picks which slot, and on the number that means "not kept"."""
    arguments = torch.tensor(before), torch.tensor(draws, dtype=torch.float64), capacity

    def tally(slots: Tensor) -> Tensor:
        pairs = zip(before, slots.clamp(max=capacity).tolist(), strict=True)
        return torch.tensor(sorted(pairs), dtype=torch.float64)

    return Case(arguments, expected, slips, hint, essence=tally)


def _around(mean: float, margin: float) -> tuple[float, float]:
    return mean - margin, mean + margin


EXERCISES = (
    Exercise(
        _LESSON,
        reservoir_slots,
        converters.whole_tensor,
        "Where before < capacity, the slot is `before`. Elsewhere it is draws × (before + 1), rounded down.",
        [
            _slots([0, 1, 2], [0.9, 0.1, 0.4], 3, [0, 1, 2], hint=_ROOM),
            _slots(
                [4] * 10,
                [0.05, 0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95],
                3,
                [0, 0, 1, 1, 2, 2, 3, 3, 4, 4],
                [
                    ([0, 0, 1, 1, 1, 2, 2, 3, 3, 3], f"That picks from 0…before − 1. {_EVENLY}"),
                    ([0, 0, 0, 1, 1, 1, 2, 2, 2, 3], f"That picks from 0…before − 1. {_EVENLY}"),
                    ([0, 0, 0, 1, 1, 1, 1, 2, 2, 2], "That keeps every image. Draw from 0…before, past the capacity."),
                    (
                        [0, 1, 1, 2, 2, 3, 3, 4, 4, 5],
                        "Rounding to the nearest gives slot 0 half its share. Round down.",
                    ),
                    (
                        [0, 1, 1, 1, 2, 2, 3, 3, 3, 4],
                        "Rounding to the nearest gives slot 0 half its share. Round down.",
                    ),
                    ([4] * 10, "Once the memory is full, an image's draw must still give it a chance."),
                ],
            ),
            _slots(
                [1, 2, 2, 2],
                [0.1, 0.1, 0.5, 0.9],
                2,
                [1, 0, 1, 2],
                [([1, 2, 2, 2], "When before equals capacity the memory is full, so the draw decides.")],
            ),
            _slots([7] * 8, [(i + 0.5) / 8 for i in range(8)], 6, list(range(8)), hint=_EVENLY),
        ],
    ),
    Exercise(
        _LESSON,
        paired_interval,
        converters.number_pair,
        "Take the differences seed by seed. The interval is their mean ± t × s / √n, where s is their sample "
        "deviation and t is stats.t.ppf(0.975, n − 1).",
        [
            # The differences are 6, 2, 2 and 2, with mean 3 and sample deviation 2. Each t comes from a printed table.
            Case(
                ([66.0, 72.0, 52.0, 82.0], [60.0, 70.0, 50.0, 80.0]),
                _around(3, 3.18245),
                [
                    (_around(3, 1.96), "1.96 needs many seeds. With a few, use Student's t, at n − 1 degrees."),
                    (_around(3, 3.18245 * 3**0.5 / 2), "The sample deviation divides by n − 1. NumPy's needs ddof=1."),
                    (_around(3, 3.18245 * 2), "Divide the deviation by √n, since the interval is for the mean."),
                    (_around(3, 3.18245 / 2), "Divide the deviation by √n, and not by n."),
                    (_around(3, 2.77645), "t has n − 1 degrees of freedom, and not n."),
                    (_around(3, 2.35336), "That is a 90% interval. 95% leaves 2.5% at each end, so ask for 0.975."),
                    (_around(-3, 3.18245), "That is second − first. Subtract the other way round."),
                    (_around(3, -3.18245), "The ends are swapped. Return the low one first."),
                    *(
                        (_around(3, t * 9), "That ignores the pairing. Take the differences first.")
                        for t in (3.18245, 2.44691)
                    ),
                ],
            ),
            Case(([10.0, 20.0], [14.0, 22.0]), _around(-3, 12.7062)),
            Case(([5.5, 2.5, 9.5], [5.0, 1.0, 7.0]), _around(1.5, 4.30265 / 3**0.5)),
        ],
    ),
)
