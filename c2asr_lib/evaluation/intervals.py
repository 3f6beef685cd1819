"""How sure a comparison over a few seeds can be."""

import math
import statistics
from collections.abc import Sequence

from scipy import stats

from ..errors import KitError


def paired_interval(
    first: Sequence[float],
    second: Sequence[float],
) -> tuple[float, float]:
    """The 95% interval, (low, high), for the mean of first − second.

    Entry i of each list comes from the same seed.
    """
    differences = [a - b for a, b in zip(first, second, strict=True)]
    n, mean = len(differences), statistics.mean(differences)
    t = float(stats.t.ppf(0.975, n - 1))
    margin = t * statistics.stdev(differences) / math.sqrt(n)
    return mean - margin, mean + margin


def corrected_interval(first: Sequence[float], second: Sequence[float], comparisons: int) -> tuple[float, float]:
    """The paired interval, widened so that this many of them are all right 95% of the time: Bonferroni's correction."""
    if comparisons < 1:
        raise KitError(f"comparisons={comparisons} is not allowed. Give the number of comparisons, this one included.")
    low, high = paired_interval(first, second)
    usual, strict = stats.t.isf([0.025, 0.025 / comparisons], len(first) - 1)
    extra = float(strict / usual - 1) * (high - low) / 2
    return low - extra, high + extra
