"""A trained encoder that stands on its own, and its stored form. docs/reproducing.md describes the file."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from ..config import Checked
from ..data import Batch, Task
from ..data.image_ops import greyscale
from ..errors import KitError, notice
from ..evaluation.scorers import extract
from ..learner import Learner
from ..models import Backbone, Column, FastSlow, Shape, Trunk, evaluating
from ..support.files import write_atomically
from ..support.hardware import private_randomness
from .formats import FileFormat, read_tensors
from .result import ENCODER_FILE

FORMAT = FileFormat("an encoder", 1, "Restore it from a copy, or run again into a new folder.")

_TRUNKS: dict[type, str] = {Backbone: "backbone", FastSlow: "fast_slow", Column: "columns"}
_OVERSHOOT = 0.25  # bicubic resizing leaves [0, 1] by less than this; 0–255 or normalised pixels leave it by more


class Design(Checked):
    """Everything about an encoder but its weights."""

    trunk: Literal["backbone", "fast_slow", "columns"]
    columns: int = Field(ge=1, le=1000)
    backbone: Literal["resnet18", "resnet18_pooled", "convnet"]
    channels: Literal[1, 3]
    width: int = Field(ge=1, le=512)
    rectified: bool
    image_size: int = Field(ge=1)
    mean: list[float]
    std: list[float]


class ImageEncoder(nn.Module):
    """Images [N, C, H, W] of any size, as uint8 or as floats in [0, 1], to the features [N, dim] that kNN scored."""

    mean: Tensor
    std: Tensor

    def __init__(self, design: Design, weights: dict[str, Tensor]) -> None:
        super().__init__()
        with private_randomness():  # the initial weights are thrown away, and must not move the caller's seed
            self.trunk = _build_trunk(design)
        self.trunk.load_state_dict(weights)
        self.design, self.dim = design, self.trunk.dim
        for name, values in (("mean", design.mean), ("std", design.std)):
            self.register_buffer(name, torch.tensor(values).reshape(design.channels, 1, 1), persistent=False)
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        pixels = self._in_unit_range(torch.as_tensor(images))
        if pixels.shape[1] > self.design.channels:
            pixels = greyscale(pixels)
        pixels = F.interpolate(pixels, self.design.image_size, mode="bilinear", antialias=True)
        # Subtracting a mean of three channels also repeats a grey image to three.
        view = (pixels - self.mean) / self.std
        return self.trunk(view.to(self.mean.dtype, memory_format=torch.channels_last))

    def _in_unit_range(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] not in (1, 3) or 0 in images.shape[2:]:
            raise KitError(
                f"The encoder takes images as [N, C, H, W] with 1 or 3 channels; got {list(images.shape)}. "
                "Use images[None] for one image, and images.permute(0, 3, 1, 2) if the channels come last."
            )
        images = images.to(self.mean.device)
        if images.dtype == torch.uint8:
            return images / 255
        if not images.is_floating_point():
            raise KitError(f"The encoder takes uint8 or float images; got {images.dtype}. Convert them to uint8.")
        # An exported graph cannot branch on the pixels.
        if not torch.compiler.is_compiling() and not ((images - 0.5).abs() <= 0.5 + _OVERSHOOT).all():
            raise KitError(
                f"Float images must lie in [0, 1]; these run from {images.min():.3g} to {images.max():.3g}. "
                "Divide 0–255 values by 255, and leave normalising to the encoder."
            )
        return images.float()

    def save(self, folder: Path) -> None:
        content = {"format_version": FORMAT.version, "design": self.design.model_dump(), "weights": _copy(self.trunk)}
        stored = io.BytesIO()
        torch.save(content, stored)
        write_atomically(folder / ENCODER_FILE, stored.getvalue())


def load_encoder(run_dir: str | Path) -> ImageEncoder:
    """The encoder in a run's folder, or in the file given: on the CPU, in evaluation mode, with frozen weights."""
    path = Path(run_dir).expanduser()
    if path.is_dir():
        path /= ENCODER_FILE
        if not path.exists():
            raise KitError(
                f"{path.parent} has no {ENCODER_FILE}. A run writes one into its `out` folder as it finishes, unless "
                "its method has a network or features of its own. Check the folder, or run again into a new one."
            )
    return FORMAT.read(
        path, read_tensors, lambda stored: ImageEncoder(Design.parse(stored["design"]), stored["weights"])
    )


def encoder_of(learner: Learner, tasks: Sequence[Task]) -> ImageEncoder | None:
    """A copy of the learner's encoder. None if the copy would not give the learner's own features on `tasks`."""
    try:
        return _proven_copy(learner, tasks)
    except Exception as error:  # whatever a user's method does, its finished run must not be lost
        reason = error if isinstance(error, KitError) else "its network is not the one that the kit would rebuild"
        notice(
            f"{learner.config.method} leaves no encoder to save or evaluate, because {reason}. "
            "Use result.learner.features instead."
        )
        return None


def _proven_copy(learner: Learner, tasks: Sequence[Task]) -> ImageEncoder:
    trunk, view = learner.objective.encoder.backbone, learner.objective.augment
    if type(trunk) not in _TRUNKS:
        raise KitError(f"the kit cannot rebuild its network, a {type(trunk).__name__}")
    shape = asdict(trunk.shape)
    design = Design(
        trunk=_TRUNKS[type(trunk)],  # type: ignore[arg-type]
        columns=trunk.index + 1 if isinstance(trunk, Column) else 1,
        backbone=shape.pop("name"),
        image_size=view.size,
        mean=list(view.mean),
        std=list(view.std),
        **shape,
    )
    encoder = ImageEncoder(design, _copy(trunk))
    # A progressive network answers earlier tasks with earlier columns, so only its last task can agree.
    sample = Batch.cat([task.test[:2] for task in (tasks[-1:] if isinstance(trunk, Column) else tasks)])
    with private_randomness(learner.device), evaluating(learner):
        scored, copied = extract(learner.features, sample), encoder.to(learner.device)(sample.images).cpu()
    if scored.shape != copied.shape or not (scored - copied).norm() <= 1e-3 * scored.norm():
        raise KitError("its `features` are not what its network gives for the plain images")
    return encoder.cpu()


def _build_trunk(design: Design) -> Trunk:
    shape = Shape(design.backbone, design.channels, design.width, design.rectified)
    if design.trunk != "columns":
        return FastSlow(shape) if design.trunk == "fast_slow" else Backbone(shape)
    column = Column(shape)
    for _ in range(1, design.columns):
        column = Column(shape, column)
    return column


def _copy(trunk: nn.Module) -> dict[str, Tensor]:
    """Compact copies: a weight that is a view would bring its whole storage into the file."""
    return {
        name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in trunk.state_dict().items()
    }
