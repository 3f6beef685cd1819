"""CTN's controller: a scale and a shift for the last feature map, chosen by the task."""

from torch import Tensor, nn

_EMBEDDING = 64


class Controller(nn.Module):
    def __init__(self, tasks: int, channels: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tasks, _EMBEDDING)
        self.linear = nn.Linear(_EMBEDDING, 2 * channels)

    def forward(self, maps: Tensor, task: Tensor) -> Tensor:
        return modulate(maps, *self.linear(self.embedding(task)).chunk(2, dim=1))


def modulate(h: Tensor, gamma: Tensor, delta: Tensor) -> Tensor:
    """ReLU(h) + ReLU(γ ⊙ h + δ), with γ and δ [n, channels] brought to length 1 by a norm that has no gradient."""
    gamma, delta = (v / v.norm(dim=1, keepdim=True).detach() for v in (gamma, delta))
    return h.relu() + (gamma[:, :, None, None] * h + delta[:, :, None, None]).relu()
