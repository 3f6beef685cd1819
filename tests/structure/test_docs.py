"""The docs say what the records and the code say."""

import re
from dataclasses import replace

import pytest

import c2asr_lib
from c2asr_lib.methods import METHODS, find_method
from c2asr_lib.store.identity import identity
from c2asr_lib.store.scan import find_records
from c2asr_lib.sweeps.grid import expand
from c2asr_lib.training.resolve import configure
from scripts import leaderboard, pacs, retention_tuning, tuning_tables
from scripts import summarise_results as summary
from scripts.result_tables import TABLES, recorded, sweep_file, winner


@pytest.mark.parametrize("path", summary.PAGES, ids=lambda path: path.name)
def test_tables_match_the_recorded_runs(path):
    page = path.read_text(encoding="utf-8")
    assert "<!-- table: " in page
    assert summary.with_current_tables(page) == page, "run: python -m scripts.summarise_results"


def test_the_readmes_intervals_are_those_of_the_recorded_runs():
    page = (summary.ROOT / "README.md").read_text(encoding="utf-8")
    quoted = re.findall(r"([+−][\d.]+)?\s\(([+−][\d.]+ to [+−][\d.]+)\)", page)
    table = str(c2asr_lib.claims.judge())
    assert quoted
    assert [gap for gap in quoted if f"| {' | '.join(filter(None, gap))} |" not in table] == []


def test_the_arms_of_the_test_at_equal_compute_have_equal_compute_and_memory():
    for run in (run for row in TABLES["retention"] for run in row.results()):
        assert run.total_images_backward == pytest.approx(800_000, rel=0.005)
        assert sum(run.updates) == pytest.approx(2000, rel=0.03)
        assert run.config.memory_size == 200


@pytest.mark.parametrize("folder", ["results", "tuning"])
def test_a_sweep_file_would_make_each_record_again(folder):
    """With today's presets. Reported runs use test images and fresh seeds; tuning runs never do."""
    planned = set()
    for file in (summary.ROOT / "data" / "sweeps").iterdir():
        if file.name.startswith("tune-") == (folder == "tuning"):
            planned |= {identity(pacs.without_path(run.config)) for run in expand(sweep_file(file.stem))}
    records, problems = find_records(summary.ROOT / "data" / folder)
    assert records
    assert problems == []
    for config in (record.config for record in records):
        assert identity(config) in planned
        assert (config.seed <= 2) == (config.evaluate_on == "valid") == (folder == "tuning")


def test_the_retention_presets_remedies_have_the_values_that_won_at_equal_compute():
    """Five tasks of 2,000 images, for 40 epochs and in two views, make 800,000."""
    for method, candidates in retention_tuning.tried().items():
        for runs in candidates.values():
            assert sum(runs[0].images_backward) == pytest.approx(800_000, rel=0.005)
            assert runs[0].updates == pytest.approx([400] * 5 if method != "multitask" else [2000], rel=0.03)
        if method not in ("finetune", "multitask"):  # which keep the preset's rate
            best = candidates[winner(candidates)][0].config
            assert identity(configure(method, "retention", {"evaluate_on": "valid"})) == identity(best)


def test_the_leaderboard_has_every_method_that_accepts_its_objective():
    refusals = {}
    for method in set(METHODS) - {row.method for row in TABLES["leaderboard"]}:
        with pytest.raises(c2asr_lib.KitError, match="needs labels") as refusals[method]:
            configure(method, "lesson", {"objective": "simclr"})
    assert refusals.keys() == {"agem", "gss", "er", "derpp", "ctn", "dualnet", "offline"}


def test_the_leaderboards_methods_have_the_best_of_the_three_weights_that_tune_tries():
    searches = list(tuning_tables.searches("tune-leaderboard-2-weights"))
    assert len(searches) == 12
    for (key,), candidates in searches:
        best = candidates[winner(candidates)][0].config
        assert [value for (value,) in candidates] == pytest.approx(find_method(best.method).grid(best)[key])
        default = configure(best.method, "lesson", {"objective": "simclr", "evaluate_on": "valid"})
        assert identity(default) == identity(best)


def test_each_method_on_pacs_has_the_best_of_three_values():
    rows = {row.method: row for row in TABLES["adapt"]}
    for _, candidates in tuning_tables.searches("tune-adapt"):
        best = candidates[winner(candidates)][0].config
        tested = rows.pop(best.method).results()[0].config
        assert len(candidates) == 3
        assert identity(tested.model_copy(update={"evaluate_on": "valid", "seed": best.seed})) == identity(best)
    assert rows == {}


def test_the_leaderboard_counts_a_teacher_for_each_earlier_task():
    """SimCLR's encoder is all that finetuning holds. C²ASR keeps three more copies of it, unless told to keep one."""
    runs = {row.label: row.results() for row in TABLES["leaderboard"]}
    plain, ours = runs["`finetune`"][0], runs["`c2asr`"][0]
    latest = replace(ours, config=configure("c2asr", "lesson", {"objective": "simclr", "teachers": "latest"}))
    held = leaderboard.megabytes_held
    assert held(ours) - held(latest) == pytest.approx(2 * held(plain))


def test_a_pretrained_networks_size_is_found_without_its_images():
    """ResNet-18 has 11,176,512 weights before its classifier, and 9,600 statistics. Averaging holds a copy of them."""
    runs = {row.method: row.results()[0] for row in TABLES["adapt"]}
    average, finetune = (leaderboard.megabytes_held(runs[method]) for method in ("average", "finetune"))
    assert average - finetune == pytest.approx(4 * (11_176_512 + 9_600) / 1e6, abs=0.001)


def test_a_table_or_a_verdict_reads_every_record(monkeypatch):
    read, records = set(), recorded()

    class Watched(dict):
        def get(self, key):
            read.add(key)
            return records.get(key)

    monkeypatch.setattr("scripts.result_tables.recorded", Watched)
    for path in summary.PAGES:
        summary.with_current_tables(path.read_text(encoding="utf-8"))
    groups = [group for finding in c2asr_lib.claims.judge() for group in finding.groups]
    read |= {identity(run.config) for group in groups for run in group.results}
    assert [record.folder for key, record in records.items() if key not in read] == []


def test_the_guide_has_the_whole_tree_and_names_only_files_that_exist():
    page, library = (summary.ROOT / "docs" / "code.md").read_text(encoding="utf-8"), summary.ROOT / "c2asr_lib"
    listed = re.findall(r"(?m)^  (\w+(?:\.py)?)/? ", page)
    assert sorted(listed) == sorted(path.name for path in library.glob("[a-z]*"))
    for path in re.findall(r"`(\w+/[\w/.]*)`", page):
        assert (summary.ROOT / path).exists() or (library / path).exists(), path


def test_links_lead_somewhere():
    for page in [
        *summary.ROOT.glob("*.md"),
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
