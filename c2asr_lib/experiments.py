"""`run`: one method on one stream, from settings to a result."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from .config import Config
from .configure import Method, configure, find_method
from .data import UNLABELLED, Stream, load_stream
from .encoder import encoder_of, load_encoder
from .errors import KitError, notice
from .files import writable_folder
from .hardware import find_device
from .learner import Learner
from .progress import ProgressBar, describe_duration, estimate_seconds
from .results import ENCODER_FILE, FILE_NAME, Result
from .runner import Event, train
from .scoring import COLLAPSED_BELOW


def run(
    method: Method,
    preset: str = "lesson",
    *,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
    progress: bool = True,
    after_task: Callable[[int, Learner], object] | None = None,
    **changes: Any,
) -> Result:
    """Train `method`, a name or a Learner subclass, and score it after every task.

    out: a folder for result.json and encoder.pt. If it already holds this very run, that result is returned.
    data_dir: where the dataset's files are. Without it, they are downloaded to the user's cache.
    after_task: called with the task's index and the learner, once that task has been scored.
    changes: any key of Config or of the method's Settings, such as `seed=3` or `repulsion=False`.
    """
    learner = find_method(method)
    config = configure(method, preset, changes)
    if out is not None and (Path(out).expanduser() / FILE_NAME).exists():
        return _finished_run(Path(out).expanduser(), config)
    stream = as_met_by(learner, config, load_stream(config, data_dir))
    folder = None if out is None else writable_folder(out)
    _give_notices(learner, config, stream)

    with closing(ProgressBar(config, stream, show=progress)) as bar:

        def listen(event: Event) -> None:
            bar.update(event)
            if event.spread is not None and event.spread < COLLAPSED_BELOW:
                bar.interrupt(
                    f"The encoder has collapsed after task {event.stage + 1}: its outputs hardly differ between "
                    f"images (spread {event.spread:.3f}). Try a lower lr or weight_decay."
                )
            if after_task and event.kind == "scored":
                after_task(event.stage, event.learner)

        result = train(learner, config, stream, listen)
    result = replace(result, encoder=encoder_of(result.learner, stream.tasks))
    if folder:
        result.save(folder)
    return result


def as_met_by(learner: type[Learner], config: Config, stream: Stream) -> Stream:
    """The stream with its tasks pooled or its labels withheld, where the run asks for that."""
    if learner.pools_tasks:
        stream = stream.joined()
    return _withhold_labels(stream, config) if config.labelled_fraction < 1 else stream


def _finished_run(folder: Path, config: Config) -> Result:
    stored = Result.load(folder)
    old, new = stored.config.flat(), config.flat()
    differences = [f"{key} is {old[key]!r}, not {new[key]!r}" for key in new if old.get(key, new[key]) != new[key]]
    if differences:
        raise KitError(f"{folder} holds a different run: {'; '.join(differences)}. Choose another folder.")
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
    smallest = min(len(task.train) for task in stream.tasks)
    if smallest < config.knn_k and (config.scorer, config.setting) == ("knn", "task_aware"):
        notice(f"A task has only {smallest} images, so kNN uses k={smallest} there, not knn_k={config.knn_k}.")
