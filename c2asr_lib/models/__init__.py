"""Networks. No training code lives here."""

from .backbones import Backbone, Shape, spatial_mean
from .column import Column
from .controller import Controller
from .discriminator import Discriminator
from .fast_slow import FastSlow
from .heads import Encoder, Trunk, contrastive_encoder, mlp
from .imported import Imported
from .modes import Frozen, evaluating, rehearsing

__all__ = [
    "Backbone",
    "Column",
    "Controller",
    "Discriminator",
    "Encoder",
    "FastSlow",
    "Frozen",
    "Imported",
    "Shape",
    "Trunk",
    "contrastive_encoder",
    "evaluating",
    "mlp",
    "rehearsing",
    "spatial_mean",
]
