"""What sits on top of a backbone."""

from torch import Tensor, nn

from .backbones import Backbone
from .column import Column
from .fast_slow import FastSlow
from .imported import Imported

Trunk = Backbone | Column | FastSlow | Imported  # whatever turns images into `dim` features


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """The shape shared by the projector, SimSiam's predictor and C²ASR's map h."""
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs)
    )


class Encoder(nn.Module):
    """C²ASR's f: a backbone, then a projector or a classifier. Returns the features, and z or the logits."""

    def __init__(self, backbone: Trunk, projector: nn.Module, dim: int) -> None:
        super().__init__()
        self.backbone, self.projector, self.dim = backbone, projector, dim

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(images)
        return features.float(), self.projector(features).float()


def contrastive_encoder(backbone: Trunk, hidden: int) -> Encoder:
    """With the projector of MoCo v2 and SimCLR: two layers, no BatchNorm, and at most 128 outputs."""
    dim = min(128, hidden)
    return Encoder(backbone, nn.Sequential(nn.Linear(backbone.dim, hidden), nn.ReLU(), nn.Linear(hidden, dim)), dim)
