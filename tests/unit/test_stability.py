import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2asr_lib import stability
from c2asr_lib.models import Discriminator


def test_eq_3_is_the_mean_over_pairs():
    same = torch.tensor([[[0.9, 0.7], [0.8, 0.6]]])
    assert stability.stability_score(torch.stack([same, 1 - same], dim=-1).log()).item() == pytest.approx(0.75)


def test_scores_near_one_do_not_tie():
    high, higher = stability.stability_score(torch.tensor([[20.0, 0], [21, 0]]).view(2, 1, 1, 2))
    assert high < higher < 1


@given(st.integers(2, 30))
def test_negatives_never_pair_an_image_with_itself(count):
    rows = torch.arange(count)
    shifted = stability.mismatch(rows)
    assert (shifted != rows).all()
    assert torch.equal(shifted.sort().values, rows)


def test_centrality():
    # Class 7's unit vectors are (1, 0) and (0, 1), so its centre lies 45° from each.
    features = torch.tensor([[5.0, 0], [0, 1], [3, 4]])
    assert stability.centrality(features, torch.tensor([7, 7, 2])).tolist() == pytest.approx([0.5**0.5, 0.5**0.5, 1])


def test_a_trained_discriminator_ranks_images_by_how_little_their_views_vary(monkeypatch):
    discriminator = Discriminator(8, 64)
    optimizer = torch.optim.Adam(discriminator.parameters(), 0.01)
    for _ in range(200):
        z = torch.randn(64, 8, requires_grad=True)
        record = stability.train_discriminator(discriminator, optimizer, z, z + 0.3 * torch.randn(64, 8))
    assert record["discriminator_accuracy"] > 90
    assert z.grad is None

    encoded = []

    def embed_view(images):
        encoded.append(len(images))
        return 1 + images.flatten(1) * torch.randn(len(images), 8)  # the pixel sets the noise

    monkeypatch.setattr(stability, "_PIXELS_PER_PASS", 80)
    scores = stability.score_views(torch.tensor([5, 0.1, 1]).view(3, 1, 1, 1), embed_view, discriminator, m=20)
    assert scores.argsort(descending=True).tolist() == [1, 2, 0]
    assert encoded == [80, 40]  # 40 passes an image, for its 400 pairs


def test_an_accelerator_scores_more_images_in_a_pass(monkeypatch):
    """An image's 40 views of 32 × 32 pixels hold 40,960, which goes 6 times into 2¹⁸ and 102 times into 2²²."""
    monkeypatch.setattr(stability, "stability_score", lambda logits: torch.zeros(len(logits)))  # meta has no values

    def passes(device):
        sizes = []

        def embed_view(copies):
            sizes.append(len(copies) // 40)
            return torch.zeros(len(copies), 8, device=device)

        stability.score_views(torch.zeros(110, 3, 32, 32), embed_view, Discriminator(8, 4).to(device), m=20)
        return sizes

    assert passes("cpu") == [6] * 18 + [2]
    assert passes("meta") == [102, 8]
