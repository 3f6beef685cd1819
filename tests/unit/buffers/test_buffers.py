from dataclasses import replace

import pytest
import torch
from helpers import SPEC, numbered
from hypothesis import given
from hypothesis import strategies as st

from c2asr_lib import KitError
from c2asr_lib.buffers import ASRMemory, Reservoir, keep_extremes, spread_ranks
from c2asr_lib.buffers.asr import literal_ranks


def add_task(memory, task, count):
    """Add a shuffled task in which each image's label is its stability rank."""
    batch = numbered(count, task)[torch.randperm(count)]
    memory.add(batch.with_extra(score=1 - batch.labels / count))
    return [memory.contents(seen).labels.tolist() for seen in range(task + 1)]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("even", [[[0, 2, 3, 5, 6, 8, 9]], [[0, 8, 9], [0, 3, 6, 9]], [[0, 9], [0, 9], [0, 5, 9]]]),
        ("literal", [[[0, 1, 2, 3, 4, 5, 6]], [[0, 5, 6], [1, 3, 5, 7]], [[0, 6], [1, 7], [2, 5, 8]]]),
    ],
)
def test_algorithm_1_on_a_short_list(rule, expected):
    memory = ASRMemory(7, SPEC, rule)
    assert [add_task(memory, task, 10) for task in range(3)] == expected
    stored = memory.contents()
    assert torch.equal(stored.images[:, 0, 0, 0].long(), stored.labels)
    torch.testing.assert_close(stored.extra["score"], 1 - stored.labels / 10)


@pytest.mark.parametrize(
    ("capacity", "expected"),
    [
        (200, {1: [200], 2: [100, 100], 3: [66, 66, 68], 4: [50] * 4, 5: [40] * 5, 20: [10] * 20}),
        (256, {3: [85, 85, 86], 20: [12] * 19 + [28]}),
    ],
)
def test_slice_sizes_of_the_papers_buffers(capacity, expected):
    memory = ASRMemory(capacity, SPEC)
    sizes = {task + 1: [len(ranks) for ranks in add_task(memory, task, 300)] for task in range(20)}
    assert {t: sizes[t] for t in expected} == expected
    assert {sum(slices) for slices in sizes.values()} == {capacity}


def test_even_ranks():
    ranks = spread_ranks(10_000, 200)
    assert ranks[:4] + ranks[-2:] == [0, 50, 100, 151, 9949, 9999]
    assert spread_ranks(6, 3) == [0, 3, 5]  # 2.5 rounds up, not to even
    assert spread_ranks(10, 1) == [0]
    assert spread_ranks(3, 7) == literal_ranks(3, 7) == [0, 1, 2]


@pytest.mark.parametrize(("q", "out_of_reach"), [(200, 100), (256, 196)])
def test_the_literal_rule_cannot_reach_the_last_ranks(q, out_of_reach):
    assert 2499 - literal_ranks(2500, q)[-1] == out_of_reach


def test_shrinking_gives_an_odd_slot_to_the_unstable_end():
    assert [keep_extremes([1, 2, 3, 4], k) for k in (0, 1, 3, 4, 9)] == [[], [4], [1, 3, 4], [1, 2, 3, 4], [1, 2, 3, 4]]


def test_ranking_uses_full_precision_and_breaks_ties_by_index():
    memory = ASRMemory(4, SPEC)
    memory.add(numbered(4).with_extra(score=torch.tensor([1 - 2e-12, 0.5, 1 - 1e-12, 0.5], dtype=torch.float64)))
    assert memory.contents().labels.tolist() == [2, 0, 1, 3]


def test_a_buffer_smaller_than_the_task_count_is_refused():
    with pytest.raises(KitError, match=r"memory_size=2.*at least 3"):
        ASRMemory(2, SPEC)


@given(st.integers(5, 40), st.lists(st.integers(1, 50), min_size=1, max_size=5), st.sampled_from(["even", "literal"]))
def test_slices_stay_ordered_distinct_and_within_capacity(capacity, sizes, rule):
    memory = ASRMemory(capacity, replace(SPEC, task_classes=((0,),) * len(sizes)), rule)
    for task, size in enumerate(sizes):
        slices = add_task(memory, task, size)
        assert sum(map(len, slices)) == len(memory) <= capacity
        assert all(ranks and ranks == sorted(set(ranks)) for ranks in slices)


def test_sampling_is_without_replacement_and_within_the_task():
    memory = ASRMemory(20, SPEC)
    assert len(memory.sample(3)) == 0
    for task in range(2):
        add_task(memory, task, 6)
    drawn = memory.sample(100, task=1)
    assert sorted(drawn.labels.tolist()) == [0, 1, 2, 3, 4, 5]
    assert drawn.task.tolist() == [1] * 6
    assert len({tuple(memory.sample(3).labels.tolist()) for _ in range(5)}) > 1


def test_the_state_dict_holds_the_whole_memory():
    memory, restored = ASRMemory(7, SPEC), ASRMemory(7, SPEC)
    add_task(memory, 0, 10)
    restored.load_state_dict(memory.state_dict())
    assert add_task(restored, 1, 10) == [[0, 8, 9], [0, 3, 6, 9]]


def test_a_reservoir_keeps_every_image_equally_often():
    kept = torch.zeros(6)
    for _ in range(1000):
        memory = Reservoir(3, SPEC)
        memory.add(numbered(6)[:2])
        assert len(memory) == 2
        memory.add(numbered(6)[2:])
        kept[memory.contents().labels] += 1
    assert kept.sum() == 3000
    assert (kept - 500).abs().max() < 60  # about four standard deviations


def test_a_reservoir_of_no_slots_stays_empty():
    memory = Reservoir(0, SPEC)
    memory.add(numbered(5))
    assert len(memory) == 0
