"""How the docs' tables write a measured figure."""

from collections.abc import Sequence

from c2asr_lib.studies.report.content import measure


def mean_and_deviation(values: Sequence[float | None]) -> str:
    if (measured := measure(values)) is None:
        return "–"
    text = f"{measured.mean:.1f}" + ("" if measured.deviation is None else f" ± {measured.deviation:.1f}")
    return text.replace("-", "−")
