"""What sits on top of a backbone."""

from torch import Tensor, nn

from .backbones import Backbone


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """The shape shared by the projector, SimSiam's predictor and C²ASR's map h."""
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs)
    )


class Encoder(nn.Module):
    """The paper's f: a backbone, then a projector. Returns the backbone's features and the projection z."""

    def __init__(self, backbone: Backbone, projector: nn.Module, dim: int) -> None:
        super().__init__()
        self.backbone, self.projector, self.dim = backbone, projector, dim

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(images)
        return features.float(), self.projector(features).float()
