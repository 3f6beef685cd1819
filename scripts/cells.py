"""How the docs' tables write a measured figure."""

from collections.abc import Sequence

from c2asr_lib.studies.report.content import measure


def mean_and_deviation(values: Sequence[float | None], digits: int = 1) -> str:
    if (measured := measure(values)) is None:
        return "–"
    text = " ± ".join(f"{value:.{digits}f}" for value in (measured.mean, measured.deviation) if value is not None)
    return text.replace("-", "−")
