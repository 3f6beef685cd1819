"""A notebook's parameters, applied to everything that it runs and draws."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from torch import Tensor

from ..config import Checked, Config
from ..configure import Method, configure, find_method
from ..data import Augment, Batch, Stream, load_stream, split_classes
from ..errors import KitError, notice, unknown
from ..evaluate import extract
from ..experiments import run
from ..files import writable_folder
from ..learner import Learner
from ..methods import METHODS
from ..models import evaluating
from ..online.protocol import strong_view
from ..results import Result, summary_table
from ..runner import build_learner

# The method whose settings a lesson describes, where it is not C²ASR.
_SUBJECTS = {"00_forgetting": "finetune", "01_ssl_objectives": "finetune", "06_dualnet": "dualnet"}
_METHOD_KEYS = {key for method in METHODS.values() for key in method.Settings.model_fields}


def convert(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as its key's declared type. A key may belong to Config, or to any built-in method."""
    known = (Config.model_fields.keys() | _METHOD_KEYS) - {"method", "preset", "settings"}
    converted = {}
    for key, value in overrides.items():
        if key not in known:
            raise unknown("key", key, known)
        owners: list[type[Checked]] = [Config, *(method.Settings for method in METHODS.values())]
        owner = next(owner for owner in owners if key in owner.model_fields)
        converted[key] = getattr(owner.parse({key: value}), key)
    return converted


class Lesson:
    """Checks the parameters at once. `overrides` holds any further keys; each run takes those that it knows."""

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
        self._subject = _SUBJECTS.get(name, "c2asr")
        self._changes = convert({"seed": seed, **({"device": device} if device else {}), **(overrides or {})})
        if "labels" in METHODS[self._subject].needs and self._changes.pop("objective", "supervised") != "supervised":
            notice(f"{name} trains on labels, so the objective that you chose does not apply to it.")
        self.config = configure(self._subject, preset, self._changes_for(self._subject))
        if len(split_classes(self.config)) < 2:
            raise KitError("The lessons need a stream of at least two tasks. Raise tasks or stop_after.")
        if not self.config.settings.get("stability_selection", True):
            raise KitError(f"{name} shows stability scores, so it needs stability_selection=true.")
        self._figures = writable_folder(Path(out_dir) / "figures") if out_dir else None

    def _changes_for(self, method: Method) -> dict[str, Any]:
        foreign = _METHOD_KEYS - find_method(method).Settings.model_fields.keys()
        return {key: value for key, value in self._changes.items() if key not in foreign}

    def stream(self, **changes: Any) -> Stream:
        """The tasks that `run` trains on."""
        config = configure(self._subject, self._preset, self._changes_for(self._subject) | changes)
        return load_stream(config, self._data_dir)

    def view(self, images: Tensor, stream: Stream) -> Tensor:
        """One random view of each image, as training draws it but not normalised, for looking at."""
        draw = strong_view if self._subject == "dualnet" else Augment.for_run
        return draw(self.config, stream.spec).distort(images)

    def run(self, method: Method, **changes: Any) -> Result:
        """`c2asr_lib.run` with the lesson's parameters, less those that belong to another method."""
        return run(method, self._preset, data_dir=self._data_dir, **self._changes_for(method) | changes)

    def untrained(self, method: Method, stream: Stream) -> Learner:
        """The learner that `run` starts from."""
        config = configure(method, self._preset, self._changes_for(method))
        return build_learner(find_method(method), config, stream.spec)

    def features(self, learner: Learner, data: Batch) -> Tensor:
        """The features that kNN would score, on the CPU."""
        with evaluating(learner):
            return extract(learner.features, data)

    def table(self, results: Sequence[Result] | Mapping[str, Result]) -> None:
        """Print the runs' scores. A dict gives them names of your own."""
        if isinstance(results, Mapping):
            print(summary_table(list(results.values()), list(results)))
        else:
            print(summary_table(results))

    def show(self, figure: Figure, name: str, description: str) -> None:
        """Display the figure with a description for screen readers, and save it if there is an `out_dir`."""
        from IPython.display import Image, display

        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
        if self._figures:
            (self._figures / f"{self._name}-{name}.png").write_bytes(png.getvalue())
        display(Image(png.getvalue(), alt=description))
