"""What every method owes, under every objective. Each method in METHODS is covered without being listed."""

import math
from dataclasses import dataclass, field, replace

import pytest
import torch
from helpers import TINY, same_state, snapshot
from torch.optim.optimizer import register_optimizer_step_post_hook

import c2asr_lib as cl
from c2asr_lib.buffers import Reservoir
from c2asr_lib.evaluation import collapse, scorers
from c2asr_lib.methods import METHODS, find_method
from c2asr_lib.models import Frozen
from c2asr_lib.objectives import OBJECTIVES
from c2asr_lib.training import run as run_module
from c2asr_lib.training.resolve import configure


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


# These tables are written out, so that they check what the classes declare and do not mirror it.
TWO_VIEWS, LABELS = ("simsiam", "byol", "moco", "simclr", "barlow", "vicreg"), ("supervised",)
KNOWN = {
    **dict.fromkeys(("finetune", "multitask", "si", "der", "pnn", "Rehearse"), TWO_VIEWS + LABELS),
    **dict.fromkeys(("rehearsal", "recalibration"), TWO_VIEWS + LABELS),
    **dict.fromkeys(("c2asr", "lump", "cassle", "pfr", "pnr", "edsr", "cromo"), TWO_VIEWS),
    "osiris": ("simclr",),
    **dict.fromkeys(("agem", "gss", "dualnet", "er", "derpp", "ctn", "offline"), LABELS),
}
# A method that these tables do not know yet is held to what its class declares.
NEW = {name: find_method(name) for name in METHODS if name not in KNOWN}
ACCEPTS = KNOWN | {
    name: new.objectives or [key for key, kind in OBJECTIVES.items() if new.needs - {"task_ids"} <= kind.provides]
    for name, new in NEW.items()
}
POOLS_TASKS = ("multitask", "offline", *(name for name, new in NEW.items() if new.pools_tasks))
NEEDS_TASK_IDS = ("pnn", "ctn", *(name for name, new in NEW.items() if "task_ids" in new.needs))
NAMES_ITS_OBJECTIVES = ("pnr", "osiris", *(name for name, new in NEW.items() if new.objectives))
FREEZES = ("c2asr", "cassle", "pnn", "pfr", "pnr", "osiris", "edsr", "cromo")
# The smallest memory that holds anything: one image, or one for each task (and for each of CTN's two rings).
LEAST_MEMORY = {
    **dict.fromkeys(("lump", "der", "gss", "osiris", "Rehearse"), 1),
    **dict.fromkeys(("c2asr", "rehearsal", "recalibration", "edsr", "cromo", "agem", "dualnet", "er", "derpp"), 3),
    "ctn": 6,
}
UPDATES_PER_BATCH = {"dualnet": 2, "er": 2, "derpp": 2, "ctn": 4}

# Three tasks of ten images, in batches of six and four.
SMALL = TINY | {"stop_after": 3, "train_per_class": 2, "test_per_class": 1, "batch_size": 6, "knn_k": 3}
SMALL |= {"displacement": 0, "moco_queue": 10, "patience": None}
OWN = {
    "c2asr": {"stability_views": 2},
    "gss": {"comparisons": 2},
    "dualnet": {"steps": 2, "slow_rounds": 1},
    "er": {"steps": 2},
    "derpp": {"steps": 2},
    "ctn": {"steps": 2, "outer_steps": 2},
}

PAIRINGS = [(name, objective) for name, objectives in ACCEPTS.items() for objective in objectives]
REFUSED = [(name, objective) for name in ACCEPTS for objective in TWO_VIEWS + LABELS if objective not in ACCEPTS[name]]
# For the dearer checks: every method, and every objective with several of them.
SOME = [
    *((name, "supervised") for name in ("der", "pnn", "agem", "gss", "dualnet", "er", "derpp", "ctn", "offline")),
    *((name, "simsiam") for name in ("c2asr", "der", "multitask", "edsr")),
    *((name, "byol") for name in ("pnn", "lump", "finetune", "cromo")),
    *((name, "moco") for name in ("c2asr", "cassle", "Rehearse", "pnr")),
    *((name, "simclr") for name in ("rehearsal", "recalibration", "cassle", "osiris")),
    *((name, "barlow") for name in ("cassle", "si")),
    ("pfr", "vicreg"),
]


def each(pairings):
    return pytest.mark.parametrize(("name", "objective"), pairings)


def method(name):
    return Rehearse if name == "Rehearse" else name


def run(name, objective, **changes):
    return cl.run(method(name), objective=objective, progress=False, **SMALL | OWN.get(name, {}) | changes)


def weights(result):
    return snapshot(result.learner)


def everything_about(learner):
    """All that a look at a learner could disturb."""
    state = snapshot(learner) | {"random": torch.get_rng_state()}
    state["modes"] = torch.tensor([module.training for module in learner.modules()])
    return state | {f"{name}.grad": w.grad.clone() for name, w in learner.named_parameters() if w.grad is not None}


@dataclass
class Watch:
    """What one run did between its start and its result."""

    result: cl.Result = None
    stepped: list = field(default_factory=list)  # every optimiser that stepped in this stage
    main_steps: list = field(default_factory=list)  # per stage
    stored: list = field(default_factory=list)  # images in memory, after each event
    frozen: dict = field(default_factory=dict)  # each frozen part, and its state when first seen
    thawed: set = field(default_factory=set)
    harmless: dict = field(default_factory=dict)  # for each scoring function, whether each call changed nothing

    def listen(self, event):
        learner = event.learner
        self.stored.append(sum(len(part) for part in learner.modules() if isinstance(part, cl.Memory)))
        if event.kind == "trained":
            self.main_steps.append(self.stepped.count(learner.optimizers["main"]))
            self.stepped.clear()
        for name, part in learner.named_modules():
            if isinstance(part, Frozen):
                if name != "objective.target" and part not in self.frozen:  # a momentum target is meant to move
                    self.frozen[part] = snapshot(part)
                if any(m.training for m in part.modules()) or any(w.requires_grad for w in part.parameters()):
                    self.thawed.add(name)

    def around(self, score):
        def checked(learner, *arguments, **options):
            before = everything_about(learner)
            answer = score(learner, *arguments, **options)
            self.harmless.setdefault(score.__name__, []).append(same_state(before, everything_about(learner)))
            return answer

        return checked


@pytest.fixture(scope="module", autouse=True)
def one_read_of_the_data():
    streams, load = {}, run_module.load_stream

    def cached(config, data_dir):
        if config.setting not in streams:
            streams[config.setting] = load(config, data_dir)
        return streams[config.setting]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_module, "load_stream", cached)
        yield


@pytest.fixture(scope="module")
def watches():
    return {}


@pytest.fixture
def watch(name, objective, watches):
    """The pairing's one reference run, which most checks only read."""
    if (name, objective) not in watches:
        watch, train = Watch(), run_module.train
        hook = register_optimizer_step_post_hook(lambda optimizer, *_: watch.stepped.append(optimizer))
        with hook, pytest.MonkeyPatch.context() as patch:
            patch.setattr(run_module, "train", lambda *arguments: train(*arguments[:3], watch.listen))
            for function in ("controls", "scores", "score_ahead"):
                patch.setattr(scorers, function, watch.around(getattr(scorers, function)))
            patch.setattr(collapse, "variety", watch.around(collapse.variety))
            watch.result = run(name, objective)
        watches[name, objective] = watch
    return watches[name, objective]


def test_the_tables_cover_the_kit():
    assert set(KNOWN) == {name for name, _ in SOME} <= {*METHODS, "Rehearse"}
    assert set(TWO_VIEWS + LABELS) == set(OBJECTIVES)


@each(REFUSED)
def test_any_other_pairing_is_refused_with_the_reason(name, objective):
    lack, choices = ("two views", ", ".join(TWO_VIEWS)) if objective == "supervised" else ("labels", "supervised")
    reason = f"needs {lack}, which"
    if name in NAMES_ITS_OBJECTIVES:
        reason, choices = "has no form for", ", ".join(ACCEPTS[name])
    with pytest.raises(cl.KitError, match=f"{name} {reason} the objective {objective}.*from: {choices}.$"):
        run(name, objective)


@pytest.mark.parametrize("name", ACCEPTS)
def test_a_method_runs_without_task_identities_or_says_that_it_needs_them(name):
    if name in NEEDS_TASK_IDS:
        with pytest.raises(cl.KitError, match=f"{name} needs each image's task identity"):
            run(name, ACCEPTS[name][-1], setting="task_free")
    else:
        assert min(run(name, ACCEPTS[name][-1], setting="task_free", epochs=1).updates) >= 2


@pytest.mark.parametrize("preset", ["lesson", "laptop", "paper"])
@pytest.mark.parametrize("name", ACCEPTS)
def test_a_methods_default_objective_is_one_that_it_accepts(name, preset):
    assert configure(method(name), preset, {"device": "cpu"}).objective in ACCEPTS[name]


@each(PAIRINGS)
def test_the_same_seed_gives_the_same_bits_and_leaves_the_callers_randomness(name, objective, watch):
    torch.manual_seed(123)
    before = torch.get_rng_state()
    again = run(name, objective, after_task=lambda t, learner: torch.rand(5))
    assert torch.equal(before, torch.get_rng_state())
    assert replace(again, train_seconds=0) == replace(watch.result, train_seconds=0)
    assert same_state(weights(again), weights(watch.result))


@each([("finetune", "simsiam"), ("er", "supervised")])
def test_another_seed_gives_another_run(name, objective, watch):
    assert run(name, objective, seed=1).history != watch.result.history


@each(PAIRINGS)
def test_the_promised_updates_are_made(name, objective, watch):
    # Two epochs, of two batches a task or of five over the 30 pooled images
    promised = [10] if name in POOLS_TASKS else [4 * UPDATES_PER_BATCH.get(name, 1)] * 3
    assert watch.result.updates == watch.main_steps
    assert watch.main_steps == promised or name in NEW


@each(PAIRINGS)
def test_every_trainable_weight_has_an_optimiser_and_a_gradient(name, objective, watch):
    learner = watch.result.learner
    owned = {w for optimizer in learner.optimizers.values() for g in optimizer.param_groups for w in g["params"]}
    trainable = {key: weight for key, weight in learner.named_parameters() if weight.requires_grad}
    assert [key for key, weight in trainable.items() if weight not in owned or weight.grad is None] == []


@each(PAIRINGS)
def test_memory_fills_and_stays_within_capacity(name, objective, watch):
    assert max(watch.stored) <= SMALL["memory_size"]
    assert max(watch.stored) == (SMALL["memory_size"] if name in LEAST_MEMORY else 0) or name in NEW


@each(PAIRINGS)
def test_frozen_parts_stay_frozen(name, objective, watch):
    assert bool(watch.frozen) == (name in FREEZES) or name in NEW
    assert all(same_state(first, snapshot(part)) for part, first in watch.frozen.items())
    assert not watch.thawed


@each(PAIRINGS)
def test_scoring_changes_no_state(name, objective, watch):
    stages = 1 if name in POOLS_TASKS else 3
    calls = {"controls": 1, "scores": stages, "score_ahead": stages - 1, "variety": 2 * stages}
    assert watch.harmless == {function: [True] * count for function, count in calls.items() if count}


@each(PAIRINGS)
def test_every_image_is_passed_backward_in_every_epoch(name, objective, watch):
    views = 2 if objective in TWO_VIEWS else 1
    assert watch.result.total_images_backward >= 30 * 2 * views


@each([*((name, objective) for name, objective in PAIRINGS if objective in TWO_VIEWS), ("finetune", "supervised")])
def test_only_the_supervised_objective_lets_labels_reach_the_weights(name, objective, watch, monkeypatch):
    def shuffled(*arguments, load=run_module.load_stream):
        stream = load(*arguments)
        stages = [stage.with_labels(stage.labels[torch.randperm(len(stage))]) for stage in stream.stages]
        return replace(stream, stages=stages)

    monkeypatch.setattr(run_module, "load_stream", shuffled)
    states = weights(run(name, objective)), weights(watch.result)
    for state in states:
        state.pop("memory.labels", None)  # carried along, never read
    assert same_state(*states) == (objective in TWO_VIEWS)


@each(SOME)
@pytest.mark.parametrize(
    ("batch_size", "batches", "pooled_batches"),
    [(9, 1, 4), (8, 2, 4), (500, 1, 1)],
    ids=["last of one", "last of two", "none full"],
)
def test_awkward_batches_train_with_the_least_memory(name, objective, batch_size, batches, pooled_batches):
    # At 8 pixels the last feature map is 1×1, so a replay draw of one image leaves BatchNorm a single value.
    result = run(name, objective, batch_size=batch_size, memory_size=LEAST_MEMORY.get(name, 0), epochs=1, image_size=8)
    promised = [pooled_batches] if name in POOLS_TASKS else [batches * UPDATES_PER_BATCH.get(name, 1)] * 3
    assert result.updates == promised
    assert (
        sum(len(part) for part in result.learner.modules() if isinstance(part, cl.Memory)) == result.config.memory_size
    )


@pytest.mark.parametrize("name", LEAST_MEMORY)
def test_no_memory_at_all_trains_or_is_refused_with_the_least_size(name):
    if name in ("c2asr", "rehearsal", "recalibration", "osiris", "edsr", "cromo", "agem", "ctn"):
        with pytest.raises(cl.KitError, match=f"memory_size=0 .* at least {LEAST_MEMORY[name]}"):
            run(name, ACCEPTS[name][0], memory_size=0)
    else:
        assert min(run(name, ACCEPTS[name][0], memory_size=0, epochs=1).updates) >= 2


def first_loss(result):
    return result.history[0][result.learner.objective.term]


@each(SOME)
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits_train_to_nearly_the_same_loss(name, objective, watch, precision):
    halved = run(name, objective, precision=precision, epochs=1)
    assert halved.environment["precision"] == precision
    assert first_loss(halved) != first_loss(watch.result)
    assert math.isclose(first_loss(halved), first_loss(watch.result), rel_tol=0.15, abs_tol=0.05)


@each(SOME)
@pytest.mark.parametrize(
    "device",
    [
        pytest.param(device, marks=pytest.mark.skipif(not getattr(torch, device).is_available(), reason=f"no {device}"))
        for device in ("cuda", "mps")
    ],
)
def test_an_accelerator_trains(name, objective, watch, device):
    moved = run(name, objective, device=device)
    assert {value.device.type for value in moved.learner.state_dict().values()} == {device}
    assert math.isclose(first_loss(moved), first_loss(watch.result), rel_tol=0.15, abs_tol=0.05)
