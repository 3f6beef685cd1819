"""Networks. No training code lives here."""

from .backbones import Backbone, build_backbone
from .discriminator import Discriminator
from .heads import Encoder, mlp
from .modes import Frozen, evaluating

__all__ = ["Backbone", "Discriminator", "Encoder", "Frozen", "build_backbone", "evaluating", "mlp"]
