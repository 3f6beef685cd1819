"""Plain rehearsal: what it stores, and what its loss sees."""

import pytest
import torch
from helpers import SPEC, TINY, numbered
from resume_helpers import run

from c2asr_lib.methods.rehearsal import Rehearsal
from c2asr_lib.objectives import Output
from c2asr_lib.training.resolve import configure


def rehearsal(**changes):
    return Rehearsal(configure("rehearsal", "lesson", TINY | changes), SPEC)


@pytest.mark.parametrize(
    ("replay_size", "rows", "total"),
    [(None, 7, 5 * 10 + 1 + 2), (2, 4, 2 * 10 + 1 + 2)],
    ids=["all five, as the batch size allows eight", "two"],
)
def test_stored_images_join_the_batch_in_one_loss(replay_size, rows, total, monkeypatch):
    """Each stored image has the value 10, the current two have 1 and 2, and the loss is the sum of what it sees."""
    learner = rehearsal(replay_size=replay_size)
    learner.end_task(0, numbered(11)[[10] * 5])

    def summed(views, batch):
        assert [view[:, 0].tolist() for view in views] == [batch.labels.tolist()] * 2
        assert len(batch) == rows
        return Output(views[0].sum(), views, views)

    monkeypatch.setattr(learner.objective, "views", lambda batch: (batch.images[:, 0, 0, :1].float(),) * 2)
    monkeypatch.setattr(learner.objective, "forward", summed)
    assert learner.loss(numbered(3)[1:], 0.0) == {"ssl": total}


def test_tasks_of_unlike_size_get_equal_shares_and_every_image_an_equal_chance():
    kept = torch.zeros(20)
    learner = rehearsal(memory_size=10)
    for _ in range(400):
        learner.memory.filled.zero_()
        learner.end_task(0, numbered(20))
        learner.end_task(1, numbered(200))
        assert learner.memory.contents().task.bincount().tolist() == [5, 5]
        kept[learner.memory.contents(0).labels] += 1
    # Each is kept 400 · 5/20 = 100 times on average, with a deviation of 8.7.
    assert (kept - 100).abs().max() < 35


def test_it_is_finetuning_until_something_is_stored():
    ours, plain = (run(method, None, stop_after=2).history for method in ("rehearsal", "finetune"))
    assert ours[:2] == plain[:2]
    assert ours[2] != plain[2]


@pytest.mark.parametrize(
    ("preset", "sizes"), [("lesson", [25, 50, 100]), ("retention", [86, 173, 200]), ("adapt", [8, 16, 32])]
)
def test_tuning_tries_the_default_replay_and_none_larger_than_the_memory(preset, sizes):
    assert Rehearsal.grid(configure("rehearsal", preset, {})) == {"replay_size": sizes}
