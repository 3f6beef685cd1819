"""Getting the network that the `backbone` setting names: from timm, from a user's factory, or from the caller."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..config import Config
from ..errors import KitError
from ..support.given import FROM_PYTHON, Given, value_of
from ..support.hardware import CPU, private_randomness, reseed
from ..support.text import some_of
from ..support.user_code import import_code
from .imported import Imported

TIMM = "timm:"


class NoWeights(KitError):
    """A backbone's pretrained weights could not be fetched."""

    def __init__(self, cause: str, page: str) -> None:
        super().__init__(cause, page)
        self.cause, self.page = cause, page

    def __str__(self) -> str:
        return (
            f"{self.cause}. Without a network, copy model.safetensors from {self.page} on Hugging Face, and give it "
            "with --set backbone_weights=FILE. To start from random weights, use --set pretrained=false."
        )


def import_backbone(config: Config, side: int) -> Imported:
    """A copy of its own for each caller. Whatever weights are random depend only on the seed."""
    name = str(config.backbone)
    with private_randomness():
        reseed(CPU, config.seed, "backbone")
        if isinstance(config.backbone, Given) or name.startswith(FROM_PYTHON):
            network = copy.deepcopy(value_of(config.backbone, "backbone")).cpu()
            if isinstance(network, Imported):
                return network.at_size(side)
            return Imported.of(_starting(network, config, not config.pretrained), side, trunk="module", backbone=name)
        if name.startswith(TIMM):
            return _from_timm(config, side)
        network = call_factory(name, config.pretrained and not config.backbone_weights)
        must_reset = not config.pretrained and not _takes_pretrained(import_code(name))
        return Imported.of(_starting(network, config, must_reset), side, trunk="factory", backbone=name)


def create_timm_model(name: str, **arguments: Any) -> nn.Module:
    """Without its classifier."""
    import timm  # it takes seconds, which runs on the kit's own networks need not wait

    return timm.create_model(name.removeprefix(TIMM), num_classes=0, **arguments)


def call_factory(name: str, pretrained: bool) -> nn.Module:
    """It is called with no arguments, or with `pretrained` if it has a parameter of that name."""
    factory = import_code(name)
    if isinstance(factory, nn.Module) or not callable(factory):
        raise KitError(f"{name} is a {type(factory).__name__}. Name a function or a class that makes the network.")
    try:
        network = factory(pretrained=pretrained) if _takes_pretrained(factory) else factory()
    except Exception as error:  # the user's code can raise anything
        raise KitError(f"The backbone's factory {name} raised {error!r}. Mend it, and run again.") from error
    if not isinstance(network, nn.Module):
        raise KitError(f"{name} returned a {type(network).__name__}. It must return an nn.Module.")
    return network.cpu()


def _takes_pretrained(factory: Any) -> bool:
    return "pretrained" in inspect.signature(factory).parameters


def _from_timm(config: Config, side: int) -> Imported:
    name, arguments = str(config.backbone), {}
    # A name such as hf-hub:owner/model cannot be built again without its hub, so it is stored as a user's module is.
    trunk = "module" if ":" in name.removeprefix(TIMM) else "timm"
    try:
        network: Any = create_timm_model(name)
        if network.pretrained_cfg.get("fixed_input_size"):
            arguments = {"img_size": side}  # timm then resamples the position embeddings
            network = create_timm_model(name, **arguments)
    except Exception as error:
        raise KitError(
            f"timm cannot build {name} for images of {side} pixels: {error!r}. Check the name and image_size."
        ) from error

    if file := config.backbone_weights:
        weights = _read_weights(file)
        classifiers = network.pretrained_cfg.get("classifier") or ()
        _check_keys(network, {key: w for key, w in weights.items() if not key.startswith(classifiers)}, config)
        try:
            network = create_timm_model(
                name, pretrained=True, pretrained_cfg_overlay={"state_dict": weights}, **arguments
            )
        except Exception as error:
            raise _misfit(config, str(error)) from error
    elif config.pretrained:
        try:
            network = create_timm_model(name, pretrained=True, **arguments)
        except Exception as error:  # the hub's client has many kinds
            page = network.pretrained_cfg.get("hf_hub_id") or "the model's page"
            cause = f"Cannot fetch the pretrained weights of {name} ({type(error).__name__}: {_first_line(error)})"
            raise NoWeights(cause, page) from error
    return Imported.of(network, side, trunk=trunk, backbone=name, timm_arguments=arguments)


def _starting(network: nn.Module, config: Config, must_reset: bool) -> nn.Module:
    """A user's network with the weights that the settings ask for. What the user froze stays frozen."""
    if not any(weight.requires_grad for weight in network.parameters()):
        raise KitError(f"The backbone {config.backbone} has no weight to train. Call requires_grad_() on it first.")
    if must_reset:
        _reset(network, config)
    if config.backbone_weights:
        weights = _read_weights(config.backbone_weights)
        _check_keys(network, weights, config)
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise _misfit(config, str(error)) from None
    return network


def _reset(network: nn.Module, config: Config) -> None:
    reseed(CPU, config.seed, "reset")  # a factory may have set a seed of its own
    for name, layer in network.named_modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
        elif list(layer.parameters(recurse=False)):
            raise KitError(
                f"pretrained=false cannot draw new weights for {config.backbone}, as {name or 'it'} has no "
                "reset_parameters. Use a factory with a parameter called `pretrained`."
            )


def _read_weights(file: str) -> dict[str, Tensor]:
    import timm

    try:
        return dict(timm.models.load_state_dict(file, weights_only=True))
    except Exception as error:  # a damaged file can raise nearly anything
        raise KitError(
            f"backbone_weights={file} cannot be read ({type(error).__name__}). Give a .safetensors file, or a "
            "state_dict that torch.save wrote."
        ) from error


def _check_keys(network: nn.Module, weights: Mapping[str, Tensor], config: Config) -> None:
    """timm would load the keys that fit, and leave the other weights random."""
    wanted, given = ({key for key in keys if "num_batches" not in key} for keys in (network.state_dict(), weights))
    if missing := sorted(wanted - given):
        raise _misfit(config, f"it lacks {some_of(missing, 3)}")
    if spare := sorted(given - wanted):
        raise _misfit(config, f"the network has no place for {some_of(spare, 3)}")


def _misfit(config: Config, cause: str) -> KitError:
    return KitError(
        f"backbone_weights={config.backbone_weights} does not fit {config.backbone}: {' '.join(cause.split())[:300]}. "
        "Give that network's own weights."
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
