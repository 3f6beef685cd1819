"""The docs say what the records and the code say."""

import re

import pytest

import c2asr_lib
from c2asr_lib.configure import configure
from c2asr_lib.methods import METHODS
from scripts import summarise_results as summary
from scripts.record_results import TABLES


@pytest.mark.parametrize("path", summary.PAGES, ids=lambda path: path.name)
def test_tables_match_the_recorded_runs(path):
    page = path.read_text(encoding="utf-8")
    assert "<!-- table: " in page
    assert summary.with_current_tables(page) == page, "run: python -m scripts.summarise_results"


@pytest.mark.parametrize("table", TABLES)
def test_the_records_used_todays_presets_test_data_and_unseen_seeds(table):
    for row in TABLES[table]:
        for run in row.results():
            assert run.config.seed > 2
            assert run.config == configure(row.method, row.preset, row.changes | {"seed": run.config.seed})


def test_every_record_is_in_a_table_and_every_method_has_one():
    rows = [row for table in TABLES.values() for row in table]
    listed = {row.folder(seed) for row in rows for seed in row.seeds}
    assert {path.parent for path in (summary.ROOT / "data" / "results").rglob("result.json")} == listed
    assert {row.method for row in rows} == set(METHODS)


def test_links_lead_somewhere():
    for page in [
        summary.ROOT / "README.md",
        *summary.ROOT.glob("d[oa]*/*.md"),
        *summary.ROOT.glob("notebooks/*.ipynb"),
    ]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png))[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_has_every_public_name():
    page = (summary.ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    modules = [c2asr_lib, *(getattr(c2asr_lib, name) for name in c2asr_lib._PUBLIC_MODULES)]
    names = [name for module in modules for name in module.__all__]
    names += [f".{name}" for name in vars(c2asr_lib.teach.Lesson) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`(]", page)] == []
