"""Everything about an encoder but its weights."""

from typing import Literal

from pydantic import Field

from ..config import Checked


class Design(Checked):
    # The first three are the kit's own networks. A `module` is one that only its owner's code can build.
    trunk: Literal["backbone", "fast_slow", "columns", "timm", "factory", "module"]
    backbone: str  # as the setting named it
    channels: Literal[1, 3]
    image_size: int = Field(ge=1)
    mean: list[float]
    std: list[float]

    # Of the kit's own networks
    width: int | None = Field(None, ge=1, le=512)
    columns: int = Field(1, ge=1, le=1000)
    rectified: bool = True

    # Of any other
    dim: int | None = Field(None, ge=1)
    timm_arguments: dict[str, int] = Field(default_factory=dict)

    # How the run read its image files, so that later ones are read alike
    stored_size: int | None = Field(None, ge=1)
    pixel_range: str | None = None
    class_names: list[str] = Field(default_factory=list)
