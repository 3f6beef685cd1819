"""What every method owes, under every objective. A method added to METHODS gets these tests too."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import TINY, same_state, snapshot

import c2asr_lib as cl
from c2asr_lib import experiments, runner
from c2asr_lib.buffers import Reservoir
from c2asr_lib.methods import METHODS
from c2asr_lib.objectives import OBJECTIVES


class Rehearse(cl.Learner):
    """A user's method, as docs/new-method.md shows it."""

    class Settings(cl.Learner.Settings):
        weight: float = 0.5

    def __init__(self, config, spec):
        super().__init__(config, spec)
        self.memory = Reservoir(config.memory_size, spec)

    def loss(self, batch, progress):
        terms = super().loss(batch, progress)
        if len(self.memory) > 1:
            old = self.memory.sample(len(batch))
            terms["replay"] = self.settings.weight * self.objective(self.objective.views(old), old).loss
        return terms

    def end_task(self, t, data):
        self.memory.add(data)


@pytest.fixture(scope="module", params=[(m, o) for m in [*METHODS, Rehearse] for o in OBJECTIVES], ids=str)
def run(request):
    method, objective = request.param
    return lambda **changes: cl.run(method, objective=objective, progress=False, **TINY | changes)


@pytest.fixture(scope="module")
def result(run):
    return run()


def test_the_same_seed_gives_the_same_bits_and_leaves_the_callers_randomness(run, result):
    torch.manual_seed(123)
    before = torch.get_rng_state()
    again = run(after_task=lambda t, learner: torch.rand(5))
    assert torch.equal(before, torch.get_rng_state())
    assert replace(again, train_seconds=0) == replace(result, train_seconds=0)
    assert same_state(snapshot(again.learner), snapshot(result.learner))
    assert run(seed=1).history != result.history


def test_the_promised_updates_are_made(result):
    # 20 images a task, in batches of 8, for 2 epochs
    assert result.updates == ([20] if result.learner.pools_tasks else [6] * 4)
    first_weight = next(result.learner.objective.parameters())
    assert result.learner.optimizers["main"].state[first_weight]["step"] == sum(result.updates)


def test_memory_stays_within_capacity(result):
    assert sum(len(part) for part in result.learner.modules() if isinstance(part, cl.Memory)) <= TINY["memory_size"]


def test_scoring_changes_no_state(run, result, monkeypatch):
    score = runner.knn_scores
    monkeypatch.setattr(runner, "knn_scores", lambda *arguments: [score(*arguments), score(*arguments)][1])
    assert same_state(snapshot(run().learner), snapshot(result.learner))


def test_labels_never_reach_the_weights(run, result, monkeypatch):
    def unlabelled(*arguments, load=experiments.load_stream):
        stream = load(*arguments)
        return replace(stream, stages=[replace(stage, labels=stage.labels * 0) for stage in stream.stages])

    monkeypatch.setattr(experiments, "load_stream", unlabelled)
    assert same_state(snapshot(run().learner.objective), snapshot(result.learner.objective))


@pytest.mark.parametrize("batch_size", [19, 18, 500])  # a last batch of one, of two, and no full batch
def test_awkward_batch_sizes_train(run, batch_size):
    assert min(run(batch_size=batch_size, memory_size=4, epochs=1).updates) >= 1


def test_bf16_trains_to_nearly_the_same_loss(run, result):
    halved = run(precision="bf16", epochs=1)
    first, reference = halved.history[0]["ssl"], result.history[0]["ssl"]
    assert halved.environment["precision"] == "bf16"
    assert first != reference
    assert math.isclose(first, reference, rel_tol=0.15, abs_tol=0.05)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_an_accelerator_trains(run, result, device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    moved = run(device=device)
    assert next(moved.learner.parameters()).device.type == device
    assert math.isclose(moved.history[0]["ssl"], result.history[0]["ssl"], rel_tol=0.15, abs_tol=0.05)
