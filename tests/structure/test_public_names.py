"""The public surface changes only on purpose."""

import importlib
from pathlib import Path

import pytest

import c2asr_lib
from c2asr_lib import Config
from c2asr_lib.methods import METHODS, find_method

PACKAGE = Path(c2asr_lib.__file__).parent


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (
            "",
            "Batch Config KitError Learner Memory Objective Paused Result Stream embed export extend load_encoder "
            "load_results run sweep tune",
        ),
        (".buffers", "ASRMemory Memory Reservoir TaskRings keep_extremes slot_counts spread_ranks"),
        (".claims", "corrected_interval judge paired_interval verdict"),
        (
            ".losses",
            "barlow_twins_loss byol_loss continuity_loss cosine_warmup cross_correlation discriminator_loss "
            "info_nce_loss simclr_loss simsiam_loss soft_label_loss symmetric_similarity vicreg_loss",
        ),
        (
            ".metrics",
            "accuracy backward_transfer effective_rank fm forgetting knn_predict learning_accuracy spread "
            "view_matching",
        ),
        (
            ".plots",
            "ScoredTask accuracy_maps buffer_ranks buffer_steps comparison continuity_diagram correlations curves "
            "descent_paths fast_slow_diagram gaps histograms image_rows intervals leaderboard lines "
            "method_diagram objectives_diagram remedies_diagram "
            "similarities stability_map stability_scatter stability_tsne task_curves",
        ),
        (".stability", "Discriminator centrality mismatch score_images stability_score train_discriminator"),
        (".continuity", "Frozen continuity_loss cosine_warmup teacher_similarities"),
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
