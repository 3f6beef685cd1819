"""`run`: one method on one stream, from settings to a result."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config import Config, full_path
from ..data import UNLABELLED, Stream, load_stream
from ..errors import KitError, Paused, notice
from ..evaluation.scorers import COLLAPSED_BELOW
from ..learner import Learner
from ..methods import Method, find_method
from ..store import folder as run_folder
from ..store.checkpoint import CheckpointWriter, parse_interval
from ..store.encoder import encoder_of, load_encoder
from ..store.environment import describe_environment, digest
from ..store.identity import check_same_images, differences, own_images_digest
from ..store.result import ENCODER_FILE, FILE_NAME, Result
from ..support.hardware import find_device
from .curves import Curves, erase_curves
from .loop import Event, StepCounter, train
from .progress import Progress, describe_duration, estimate_seconds
from .resolve import build_config, configure, flattened


def run(
    method: Method,
    preset: str = "lesson",
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    progress: bool = True,
    after_task: Callable[[int, Learner], object] | None = None,
    stop: Callable[[], object] | None = None,
    save_every: float | None = None,
    tensorboard: bool = False,
    **changes: Any,
) -> Result:
    """Train `method`, a name or a Learner subclass, and score it after every task.

    out: a folder for result.json and encoder.pt. If it already holds this very run, that result is returned,
        and if it holds this run's checkpoint, the run carries on from there.
    data_dir: where the dataset's files are. Without it, they are downloaded to the user's cache.
    after_task: called with the task's index and the learner, once that task has been scored.
    stop: asked after each step and between tasks. If it says True, the run saves a checkpoint and raises Paused.
    save_every: the seconds between checkpoints within a task. The default is 60, or more if saving is slow.
    tensorboard: write curves to `out`/tensorboard.
    changes: any key of Config or of the method's Settings, such as `seed=3` or `repulsion=False`.
    """
    learner, save_every = find_method(method), parse_interval(save_every)
    try:
        config = configure(method, preset, changes)
    except KitError:
        if out is None or (asked := _with_images_gone(Path(out).expanduser(), method, preset, changes)) is None:
            raise
        return _finished_run(Path(out).expanduser(), learner, asked, data_dir)
    watchers = _Watchers(progress, tensorboard, after_task)
    if out is None:
        if stop is not None or save_every is not None or tensorboard:
            raise KitError("stop, save_every and tensorboard need a folder to write to. Give out= as well.")
        stream = training_stream(learner, config, load_stream(config, data_dir))
        return _train(learner, config, stream, describe_environment(config, stream), watchers, None)

    folder = Path(out).expanduser()
    if not (folder / FILE_NAME).exists():
        with run_folder.claimed(folder):
            if not (folder / FILE_NAME).exists():  # another process may have finished it meanwhile
                with run_folder.starting_point(folder, config, learner) as start:
                    stream = training_stream(learner, config, load_stream(config, data_dir))
                    run_folder.admit(folder, start, describe_environment(config, stream))
                    writer = CheckpointWriter(folder, start, save_every, stop)
                    return _train(learner, config, stream, start.environment, watchers, writer)
    return _finished_run(folder, learner, config, data_dir)


@dataclass(frozen=True)
class _Watchers:
    progress: bool
    tensorboard: bool
    after_task: Callable[[int, Learner], object] | None


def _train(
    learner: type[Learner],
    config: Config,
    stream: Stream,
    environment: dict[str, Any],
    watchers: _Watchers,
    writer: CheckpointWriter | None,
) -> Result:
    _give_notices(learner, config, stream)
    if writer and writer.start.state is None:
        erase_curves(writer.folder)
    curves = Curves(writer.folder, StepCounter(config, stream)) if writer and watchers.tensorboard else None
    with closing(Progress(config, stream, watchers.progress, writer.folder if writer else None)) as progress:

        def listen(event: Event) -> None:
            progress.update(event)
            if curves:
                curves.update(event)
            if event.spread is not None and event.spread < COLLAPSED_BELOW:
                progress.interrupt(
                    f"The encoder has collapsed after task {event.stage + 1}: its outputs hardly differ between "
                    f"images (spread {event.spread:.3f}). Try a lower lr or weight_decay."
                )
            if watchers.after_task and event.kind == "scored":
                watchers.after_task(event.stage, event.learner)

        try:
            result = train(learner, config, stream, listen, writer)
        except (KitError, Paused) as ending:
            progress.record(str(ending))
            raise
        finally:
            if curves:
                curves.close()
    if writer and (earlier := writer.start.loop_state.earlier_environments):
        environment = environment | {"earlier": earlier}
    result = replace(result, environment=environment, encoder=encoder_of(result.learner, stream.tasks))
    if writer:
        run_folder.complete(writer.folder, result)
    return result


def training_stream(learner: type[Learner], config: Config, stream: Stream) -> Stream:
    """The stream with its tasks pooled or its labels withheld, where the run asks for that."""
    if learner.pools_tasks:
        stream = stream.joined()
    return _withhold_labels(stream, config) if config.labelled_fraction < 1 else stream


def _with_images_gone(folder: Path, method: Method, preset: str, changes: Mapping[str, Any]) -> Config | None:
    """The run asked for, if the folder has a finished one of the user's own images, and those are no longer there.

    Defaults depend on the images, so the stored values stand in for them.
    """
    given = flattened(changes)
    if not (folder / FILE_NAME).exists() or not isinstance(given.get("dataset"), str | os.PathLike):
        return None
    stored = Result.load(folder).config
    if full_path(given["dataset"]) != stored.dataset or Path(stored.dataset).exists():
        return None
    notice(f"{stored.dataset} is gone, so only the settings that you gave are compared with the stored run's.")
    learner = find_method(method)
    base = stored.model_dump() | {"method": getattr(method, "__name__", method), "preset": preset, "seed": 0}
    own = {key: value for key, value in stored.settings.items() if key in learner.Settings.model_fields}
    return build_config(learner, base, own | given | {"dataset": stored.dataset})


def _finished_run(folder: Path, learner: type[Learner], config: Config, data_dir: str | Path | None) -> Result:
    stored = Result.load(folder)
    if unlike := differences(stored.config.flat(), config, learner):
        raise KitError(f"{folder} holds a different run: {unlike}. Choose another folder.")
    if own_images_digest(stored) and Path(config.dataset).exists():
        check_same_images(folder, stored, digest(load_stream(config, data_dir)))
    run_folder.tidy(folder)
    notice(f"{folder} already holds this run, so it was not repeated.")
    try:
        return replace(stored, encoder=load_encoder(folder)) if (folder / ENCODER_FILE).exists() else stored
    except KitError as error:  # the scores are still good
        notice(str(error))
        return stored


def _withhold_labels(stream: Stream, config: Config) -> Stream:
    stream = stream.withhold_labels(config)
    if len(_unlabelled_tasks(stream)) == len(stream.stages):
        raise KitError(f"labelled_fraction={config.labelled_fraction} leaves no batch with labels. Raise it.")
    return stream


def _unlabelled_tasks(stream: Stream) -> list[str]:
    return [str(t + 1) for t, stage in enumerate(stream.stages) if (stage.labels == UNLABELLED).all()]


def _give_notices(learner: type[Learner], config: Config, stream: Stream) -> None:
    if bare := _unlabelled_tasks(stream):
        notice(f"At labelled_fraction={config.labelled_fraction}, no batch of task {' or '.join(bare)} has labels.")
    for note in stream.notes:
        notice(note)
    if config.preset == "paper" and find_device(config.device).type == "cpu":
        duration = describe_duration(estimate_seconds(learner, config, stream))
        notice(f"Estimated training time on this CPU: about {duration}. The `laptop` preset is made for CPUs.")
    if (smallest := min(map(len, stream.stages))) < config.batch_size:
        notice(f"A task has only {smallest} images, so its batches are smaller than batch_size={config.batch_size}.")
    if config.setting == "task_aware":
        bank, fewest = "A task", min(len(task.train) for task in stream.tasks)
    else:  # every task seen so far votes; beside a classifier, kNN only scores the whole stream
        voters = stream.seen_after(0) if config.scorer == "knn" else stream.tasks
        bank = "The stream" if len(voters) == len(stream.tasks) else "The first task"
        fewest = sum(len(task.train) for task in voters)
    if fewest < config.knn_k:
        notice(f"{bank} has only {fewest} images, so kNN uses k={fewest} there, not knn_k={config.knn_k}.")
