"""Keeping parts of a backbone as they came."""

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from ..errors import KitError
from ..support.text import some_of


def freeze_through(network: nn.Module, last: str) -> None:
    """Freeze the weights and statistics of the layer called `last`, and of every layer that is listed before it."""
    layers = dict(network.named_modules())
    if not last or last not in layers:
        names = [name for name, layer in layers.items() if name and name.count(".") < 2 and list(layer.parameters())]
        raise KitError(f"freeze_through={last} is not a layer of the backbone. Choose from: {some_of(names, 30)}.")
    names = list(layers)
    for name in names[: names.index(last)] + [name for name in names if f"{name}.".startswith(f"{last}.")]:
        for weight in layers[name].parameters(recurse=False):
            weight.requires_grad_(False)
        _freeze_own_statistics(layers[name])
    if not any(weight.requires_grad for weight in network.parameters()):
        raise KitError(f"freeze_through={last} leaves the backbone nothing to learn. Choose an earlier layer.")


def freeze_statistics(network: nn.Module) -> None:
    """BatchNorm then normalises as it does in evaluation, even in training. Its scale and shift still learn."""
    for layer in network.modules():
        _freeze_own_statistics(layer)


def has_frozen_statistics(layer: nn.Module) -> bool:
    return _stay_in_evaluation in layer._forward_pre_hooks.values()


def has_blank_statistics(network: nn.Module) -> bool:
    """Whether it has BatchNorm layers, and none has ever seen an image."""
    variances = [layer.running_var for layer in network.modules() if isinstance(layer, _NormBase)]
    return bool(variances) and all(variance is not None and bool((variance == 1).all()) for variance in variances)


def thaw(network: nn.Module) -> None:
    network.requires_grad_()
    for hooks in (layer._forward_pre_hooks for layer in network.modules()):
        for key in [key for key, hook in hooks.items() if hook is _stay_in_evaluation]:
            del hooks[key]


def _freeze_own_statistics(layer: nn.Module) -> None:
    if isinstance(layer, _NormBase) and layer.track_running_stats and not has_frozen_statistics(layer):
        # A hook holds whoever calls `train()`, and goes with the layer into teachers and momentum targets.
        layer.register_forward_pre_hook(_stay_in_evaluation)


def _stay_in_evaluation(layer: nn.Module, inputs: object) -> None:
    layer.training = False
