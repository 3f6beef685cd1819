import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.neighbors import KNeighborsClassifier

from c2asr_lib import KitError, metrics

# The C²ASR paper's Table 4, with training stages as rows: the matrix, F_1…F_4, accuracy, forgetting.
TABLE_4 = {
    "finetune": (
        "96.97 | 89.17 89.94 | 89.16 83.83 94.68 | 88.84 82.70 90.31 97.51 | 93.32 82.45 87.57 92.60 97.25",
        [3.65, 7.49, 7.11, 4.91], 90.638, 5.79,
    ),
    "lump": (
        "96.32 | 95.74 86.61 | 95.95 83.37 92.82 | 95.77 82.49 90.25 95.46 | 95.48 81.29 88.03 93.55 96.40",
        [0.84, 5.32, 4.79, 1.91], 90.95, 3.215,
    ),
    "cassle": (
        "96.91 | 95.93 85.71 | 95.68 84.42 93.52 | 95.65 83.00 91.25 95.83 | 95.39 81.46 90.32 93.27 96.98",
        [1.52, 4.25, 3.20, 2.56], 91.484, 2.8825,
    ),
    "c2asr": (
        "96.88 | 95.74 88.91 | 95.68 86.33 93.97 | 95.16 84.49 90.61 96.30 | 95.27 84.66 91.52 94.31 97.18",
        [1.61, 4.25, 2.45, 1.99], 92.588, 2.575,
    ),
}  # fmt: skip


@pytest.mark.parametrize("method", TABLE_4)
def test_the_papers_table_4(method):
    text, drops, accuracy, forgetting = TABLE_4[method]
    rows = [[float(value) for value in row.split()] for row in text.split("|")]
    assert metrics.accuracy(rows) == approx(accuracy)
    assert metrics.forgetting(rows) == approx(forgetting)
    for task, drop in enumerate(drops):
        alone = [[value if column == task else 0 for column, value in enumerate(row)] for row in rows]
        assert 4 * metrics.forgetting(alone) == approx(drop)


@pytest.mark.parametrize("unseen", ["left out", None, math.nan, 99])
def test_forgetting_starts_from_the_best_score_once_a_task_is_seen(unseen):
    rows = [[80], [84, 90], [85, 88, 95]]
    if unseen != "left out":
        rows = [row + [unseen] * (3 - len(row)) for row in rows]
    assert metrics.accuracy(rows) == approx(89.333, abs=1e-3)
    assert metrics.forgetting(rows) == approx(1.0)
    assert metrics.fm(rows) == approx(0.5)


def test_the_two_papers_definitions_differ():
    rows = [[80], [85, 70], [61, 74, 90]]
    assert (metrics.accuracy(rows), metrics.learning_accuracy(rows)) == (75, 80)
    assert (metrics.forgetting(rows), metrics.fm(rows)) == (12, 10)
    assert (metrics.forgetting([[50], [60, 70]]), metrics.fm([[50], [60, 70]])) == (0, -10)


@pytest.mark.parametrize(
    ("rows", "accuracy", "learning"),
    [([], None, None), ([[80]], 80, 80), ([[80, None]], 80, 80), ([[80, 90]], 85, None)],
)
def test_undefined_is_none(rows, accuracy, learning):
    assert (metrics.accuracy(rows), metrics.learning_accuracy(rows)) == (accuracy, learning)
    assert metrics.forgetting(rows) is None
    assert metrics.fm(rows) is None


@pytest.mark.parametrize("rows", [[[80, 84], [None, 90]], [[80], [84]], [[]]])
def test_a_matrix_with_holes_is_refused(rows):
    with pytest.raises(KitError, match="every task seen"):
        metrics.forgetting(rows)


@given(st.integers(2, 6).flatmap(lambda n: st.tuples(*[st.tuples(*[st.floats(0, 100)] * n)] * n)))
def test_bounds_that_hold_for_every_matrix(rows):
    tasks, fm = len(rows), metrics.fm(rows)
    assert metrics.forgetting(rows) >= max(0, fm) - 1e-9
    assert metrics.accuracy(rows) >= metrics.learning_accuracy(rows) - fm * (tasks - 1) / tasks - 1e-9


def vote(labels=(0, 1, 1), dtype=torch.float32, **options):
    """Three neighbours at cosines 0.9, 0.8 and 0.8 from the query."""
    bank = torch.tensor([[0.9, math.sqrt(0.19)], [0.8, 0.6], [0.8, -0.6]], dtype=dtype)
    return metrics.knn_predict(bank, torch.tensor(labels), torch.tensor([[5, 0]], dtype=dtype), **options).item()


def test_one_near_neighbour_outweighs_two_further_ones():
    assert vote(k=3, temperature=0.1) == 0  # 8103.08 against 5961.92
    assert vote(k=3, temperature=0.15) == 1  # the vote turns at 0.1 / ln 2 = 0.144
    assert vote(k=2, temperature=0.15) == 0


def test_knn_copes_with_large_k_odd_labels_and_tiny_temperatures():
    assert vote(k=200) == 0
    assert vote(labels=(70, -3, -3)) == 70
    assert vote(labels=(1, 0, 0), dtype=torch.bfloat16, temperature=1e-300) == 1


def test_renumbering_the_classes_changes_no_vote():
    bank, labels, queries = torch.randn(600, 4), torch.arange(600) % 300, torch.randn(50, 4)
    plain = metrics.knn_predict(bank, labels, queries, k=20)
    assert torch.equal(metrics.knn_predict(bank, 7 * labels + 1000, queries, k=20), 7 * plain + 1000)


def test_half_precision_features_vote_in_float32():
    # float16 holds neither these lengths nor the gap between the cosines, 0.99995 and 1.
    bank = torch.tensor([[60_000, 58_816], [60_000, 58_816], [60_000, 60_000]], dtype=torch.float16)
    assert metrics.knn_predict(bank, torch.tensor([0, 0, 1]), bank[2:], k=3, temperature=1e-5).item() == 1


def test_knn_agrees_with_scikit_learn_across_chunks(monkeypatch):
    monkeypatch.setattr(metrics, "_SIMILARITIES_PER_CHUNK", 700)
    bank, labels, queries = torch.randn(100, 6), torch.randint(4, (100,)), torch.randn(50, 6)
    reference = KNeighborsClassifier(15, metric="cosine", weights=lambda distance: np.exp((1 - distance) / 0.1))
    expected = reference.fit(bank.numpy(), labels.numpy()).predict(queries.numpy())
    assert metrics.knn_predict(bank, labels, queries, k=15).tolist() == expected.tolist()


def test_knn_refuses_features_that_are_not_finite():
    with pytest.raises(KitError, match="NaN"):
        metrics.knn_predict(torch.full((2, 2), math.nan), torch.arange(2), torch.ones(1, 2))


@pytest.mark.parametrize(("bank", "queries"), [(0, 2), (2, 0)])
def test_knn_refuses_an_empty_side(bank, queries):
    with pytest.raises(KitError, match="both sides"):
        metrics.knn_predict(torch.ones(bank, 2), torch.zeros(bank), torch.ones(queries, 2))


def test_a_task_without_a_final_score_counts_in_no_metric():
    # The first task's images are gone by the end, the third has no labels, and the second is missed once.
    rows = [[50], [40, 80], [30, None, None], [None, 70, None, 90]]
    assert metrics.accuracy(rows) == (70 + 90) / 2
    assert metrics.learning_accuracy(rows) == (80 + 90) / 2
    assert metrics.forgetting(rows) == pytest.approx(80 - 70)
    assert metrics.fm(rows) == 80 - 70


def test_without_any_score_every_metric_is_undefined():
    rows = [[None, None], [None, None]]
    assert {
        metric(rows) for metric in (metrics.accuracy, metrics.learning_accuracy, metrics.forgetting, metrics.fm)
    } == {None}


def test_view_matching_counts_the_rows_whose_nearest_is_their_own():
    first = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    second = torch.tensor([[1.0, 0.1], [9, 10], [0, -1], [-1, 0]])  # length does not count; the last two are swapped
    assert metrics.view_matching(first, second) == 50
