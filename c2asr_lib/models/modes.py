"""Using a network without changing it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from .freezing import has_frozen_statistics


@contextmanager
def evaluating(*networks: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients."""
    with in_evaluation_mode(*networks), torch.no_grad():
        yield


@contextmanager
def in_evaluation_mode(*networks: nn.Module) -> Iterator[None]:
    """Afterwards each submodule is back in the mode it had."""
    modes = [(module, module.training) for network in networks for module in network.modules()]
    try:
        for network in networks:
            network.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def rehearsing(network: nn.Module) -> Iterator[None]:
    """Training mode without gradients. BatchNorm uses each batch's statistics, and remembers none of them."""
    saved = [(buffer, buffer.clone()) for norm in _batch_norms(network) for buffer in norm.buffers()]
    with evaluating(network):
        try:
            network.train()
            yield
        finally:
            for buffer, value in saved:
                buffer.copy_(value)


@contextmanager
def measuring_statistics(network: nn.Module) -> Iterator[None]:
    """BatchNorm forgets its statistics, and takes their plain average over the batches that pass in this block."""
    momenta = {norm: norm.momentum for norm in _batch_norms(network)}
    with evaluating(network):
        try:
            for norm in momenta:
                norm.train().reset_running_stats()
                norm.momentum = None
            yield
        finally:
            for norm, momentum in momenta.items():
                norm.momentum = momentum


class Frozen(nn.Module):
    """A copy of a network that gets no gradients, and stays in evaluation mode when its owner trains.

    With `batch_statistics`, its BatchNorm layers normalise by each batch, as they do in training.
    """

    def __init__(self, network: nn.Module, batch_statistics: bool = False) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        if batch_statistics:
            for norm in _batch_norms(self.network):
                norm.running_mean = norm.running_var = None
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> Any:
        with torch.no_grad():
            return self.network(images)


def _batch_norms(network: nn.Module) -> Iterator[nn.BatchNorm1d | nn.BatchNorm2d]:
    """The modules whose statistics are not frozen, and that are not inside a frozen part."""
    if isinstance(network, nn.BatchNorm1d | nn.BatchNorm2d) and not has_frozen_statistics(network):
        yield network
    for child in network.children():
        if not isinstance(child, Frozen):
            yield from _batch_norms(child)
