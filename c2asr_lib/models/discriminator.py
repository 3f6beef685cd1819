"""D of Eq. 1: are these two vectors views of one image?"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Discriminator(nn.Module):
    """Reads [z¹; z²] and returns two logits: class 0 "same image", class 1 "different images".

    The hidden layer is essential. Both classes show the same z¹ and the same z² on average, so a logit
    u·z¹ + v·z², which never compares the halves, has the same mean on both.
    """

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * dim, hidden)
        self.output = nn.Linear(hidden, 2)

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Row i of `z1` with row i of `z2`: [n, d] twice gives [n, 2]."""
        return self.output(self.hidden(torch.cat([_rescale(z1), _rescale(z2)], dim=-1)).relu())

    def all_pairs(self, z1: Tensor, z2: Tensor) -> Tensor:
        """Each first view with each second view: [n, m, d] twice gives [n, m, m, 2].

        W·[z¹; z²] = W₁·z¹ + W₂·z², so m² pairs need only 2m products with the large matrix.
        """
        left, right = self.hidden.weight.chunk(2, dim=1)
        first, second = F.linear(_rescale(z1), left, self.hidden.bias), F.linear(_rescale(z2), right)
        return self.output((first[:, :, None] + second[:, None, :]).relu_())


def _rescale(z: Tensor) -> Tensor:
    """To norm √d, so that D meets one scale under every objective."""
    return F.normalize(z, dim=-1) * z.shape[-1] ** 0.5
