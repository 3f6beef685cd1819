"""A notebook's parameters, applied to everything that it runs and draws."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from ..config import Config
from ..configure import Method, configure, find_method
from ..data import Augment, Batch, Stream, load_stream
from ..errors import KitError
from ..evaluate import extract
from ..experiments import run
from ..files import writable_folder
from ..learner import Learner
from ..methods import METHODS
from ..models import evaluating
from ..results import Result, summary_table


def check_lesson_config(config: Config) -> None:
    """Refuse settings that are legal for a run but leave the lessons with nothing to show."""
    if (config.stop_after or config.tasks or 0) < 2:
        raise KitError("The lessons need a stream of at least two tasks. Raise tasks or stop_after.")
    if not config.settings["stability_selection"]:
        raise KitError("The lessons show stability scores, so they need stability_selection=true.")


class Lesson:
    """Checks the parameters at once. `overrides` holds any further keys of Config or of C²ASR's settings."""

    def __init__(
        self,
        name: str,
        *,
        preset: str,
        seed: int,
        device: str | None,
        out_dir: str | Path | None,
        data_dir: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise KitError(f"overrides={overrides!r} is not a dict. With papermill, use -y 'overrides: {{epochs: 5}}'.")
        self._name, self._preset, self._data_dir = name, preset, data_dir
        self._changes = {"seed": seed, **({"device": device} if device else {}), **(overrides or {})}
        self.config = configure("c2asr", preset, self._changes)
        check_lesson_config(self.config)
        self._figures = writable_folder(Path(out_dir) / "figures") if out_dir else None

    def stream(self, **changes: Any) -> Stream:
        """The tasks that `run` trains on."""
        return load_stream(configure("c2asr", self._preset, self._changes | changes), self._data_dir)

    def view(self, images: Tensor, stream: Stream) -> Tensor:
        """One random view of each image, as training draws it but not normalised, for looking at."""
        return Augment.for_run(self.config, stream.spec).distort(images)

    def run(self, method: Method, **changes: Any) -> Result:
        """`c2asr_lib.run` with the lesson's parameters, less those that belong to another method."""
        foreign = METHODS["c2asr"].Settings.model_fields.keys() - find_method(method).Settings.model_fields.keys()
        shared = {key: value for key, value in self._changes.items() if key not in foreign}
        return run(method, self._preset, data_dir=self._data_dir, **shared | changes)

    def features(self, learner: Learner, data: Batch) -> Tensor:
        """The features that kNN would score, on the CPU."""
        with evaluating(learner):
            return extract(learner.features, data)

    def table(self, results: Sequence[Result]) -> None:
        print(summary_table(results))

    def show(self, figure: Figure, name: str, description: str) -> None:
        """Display the figure with a description for screen readers, and save it if there is an `out_dir`."""
        from IPython.display import Image, display

        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
        if self._figures:
            (self._figures / f"{self._name}-{name}.png").write_bytes(png.getvalue())
        display(Image(png.getvalue(), alt=description))
