"""The docs say what the records and the code say."""

import re

import pytest

from c2asr_lib.configure import configure
from scripts import summarise_results as summary


@pytest.mark.parametrize("path", summary.PAGES, ids=lambda path: path.name)
def test_tables_match_the_recorded_runs(path):
    page = path.read_text(encoding="utf-8")
    assert "<!-- table: lesson -->" in page
    assert summary.with_current_tables(page) == page, "run: python scripts/summarise_results.py"


@pytest.mark.parametrize("preset", ["lesson", "laptop"])
def test_the_records_used_todays_presets_test_data_and_unseen_seeds(preset):
    runs = [run for method in summary.METHODS for run in summary.recorded(preset, method)]
    assert runs
    for run in runs:
        assert run.config.seed > 2
        assert run.config == configure(run.config.method, preset, {"seed": run.config.seed})


def test_links_lead_somewhere():
    for page in [
        summary.ROOT / "README.md",
        *summary.ROOT.glob("d[oa]*/*.md"),
        *summary.ROOT.glob("notebooks/*.ipynb"),
    ]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png))[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
