"""Imports run one way, and the public surface changes only on purpose."""

import ast
import importlib
from pathlib import Path

import pytest

import c2asr_lib
from c2asr_lib import Config
from c2asr_lib.methods import METHODS, find_method

PACKAGE = Path(c2asr_lib.__file__).parent
LAYERS = [
    "errors",
    "config files hardware intervals limits locks losses metrics",
    "course data models results",
    "allocator buffers objectives provenance records stability state",
    "correlates learner",
    "online evaluate early_stopping checkpoint",
    "encoder methods resuming run_folder scoring",
    "runner configure",
    "curves progress tables transfer",
    "experiments plots report",
    "claims reproduce teach tuning",
    "bench sweeps",
    "commands",
    "cli",
    "__init__ __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imports(path):
    """What a file imports from the kit, as paths from the package's root."""
    here = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level and node.module:
            yield (*here[: len(here) - node.level + 1], *node.module.split("."))


def test_each_module_imports_only_from_lower_layers():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for target, *_ in imports(path):
            assert target == own or LEVEL[target] < LEVEL[own], f"{path.name} imports {target}"


def test_only_the_registry_imports_a_method():
    for path in [PACKAGE / "runner.py", *(PACKAGE / "methods").glob("[!_]*.py")]:
        assert "methods" not in {target[0] for target in imports(path)}, path.name


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("", "Batch Config KitError Learner Memory Objective Paused Result Stream load_encoder run"),
        (".buffers", "ASRMemory Memory Reservoir TaskRings keep_extremes slot_counts spread_ranks"),
        (".claims", "judge paired_interval verdict"),
        (
            ".losses",
            "barlow_twins_loss byol_loss continuity_loss cosine_warmup cross_correlation discriminator_loss "
            "info_nce_loss simsiam_loss soft_label_loss symmetric_similarity",
        ),
        (".metrics", "accuracy fm forgetting knn_predict learning_accuracy spread"),
        (
            ".plots",
            "accuracy_maps buffer_ranks comparison continuity_diagram correlations curves descent_paths "
            "fast_slow_diagram histograms image_rows intervals lines objectives_diagram remedies_diagram similarities "
            "stability_scatter stability_tsne task_curves",
        ),
        (".stability", "centrality mismatch stability_score"),
        (".teach", "Lesson check"),
    ],
)
def test_the_public_names(module, names):
    loaded = importlib.import_module(f"c2asr_lib{module}")
    assert sorted(loaded.__all__) == names.split()
    assert all(callable(getattr(loaded, name)) for name in loaded.__all__)


def test_every_setting_is_documented():
    page = (PACKAGE.parent / "docs" / "settings.md").read_text(encoding="utf-8")
    keys = [*Config.model_fields, *(key for name in METHODS for key in find_method(name).Settings.model_fields)]
    assert [key for key in keys if f"`{key}`" not in page] == []
