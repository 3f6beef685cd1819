"""The continual methods, one file each. No method imports another."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeAlias

from ..errors import look_up
from ..support.given import Given

if TYPE_CHECKING:
    from ..learner import Learner

Method: TypeAlias = "str | type[Learner]"

# A new method is one line here. The command's help and the contract tests follow, and reports keep this order.
# The classes are named as text, so that `c2asr --help` does not wait for PyTorch.
_CLASSES = {
    # Under the C²ASR paper's protocol
    "finetune": "c2asr_lib.learner:Learner",
    "pnn": "c2asr_lib.methods.pnn:PNN",
    "si": "c2asr_lib.methods.si:SI",
    "agem": "c2asr_lib.methods.agem:AGEM",
    "gss": "c2asr_lib.methods.gss:GSS",
    "der": "c2asr_lib.methods.der:DER",
    "recalibration": "c2asr_lib.methods.recalibration:Recalibration",
    "rehearsal": "c2asr_lib.methods.rehearsal:Rehearsal",
    "average": "c2asr_lib.methods.average:Average",
    "lump": "c2asr_lib.methods.lump:LUMP",
    "cassle": "c2asr_lib.methods.cassle:CaSSLe",
    "pfr": "c2asr_lib.methods.pfr:PFR",
    "pnr": "c2asr_lib.methods.pnr:PNR",
    "osiris": "c2asr_lib.methods.osiris:Osiris",
    "edsr": "c2asr_lib.methods.edsr:EDSR",
    "cromo": "c2asr_lib.methods.cromo:CroMo",
    "c2asr": "c2asr_lib.methods.c2asr:C2ASR",
    "multitask": "c2asr_lib.methods.multitask:Multitask",
    # Under the DualNet paper's
    "er": "c2asr_lib.methods.er:ER",
    "derpp": "c2asr_lib.methods.derpp:DERPlusPlus",
    "ctn": "c2asr_lib.methods.ctn:CTN",
    "dualnet": "c2asr_lib.methods.dualnet:DualNet",
    "offline": "c2asr_lib.methods.offline:Offline",
}
METHODS = tuple(_CLASSES)
_HOMES = {home.partition(":")[2]: home for home in _CLASSES.values()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Each class is public under its own name, as in `from c2asr_lib.methods import LUMP`."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_HOMES[name])


def find_method(method: Method) -> "type[Learner]":
    """The class of a built-in method's name. A user's class comes with its name, which is never imported here."""
    from ..learner import Learner

    if isinstance(method, type) and issubclass(method, Learner):
        return method
    if isinstance(method, Given):
        return find_method(method.value.value)
    learner: type[Learner] = resolve_name(look_up("method", method, _CLASSES))
    return learner


def built_in_name(method: type) -> str | None:
    """None for a user's class. `Learner` itself counts as one, and its stored runs have that name."""
    home = f"{method.__module__}:{method.__qualname__}"
    return next((name for name in METHODS if _CLASSES[name] == home and name != "finetune"), None)


def methods_with(setting: str) -> list[str]:
    """The built-in methods that have a setting of this name."""
    return [name for name in METHODS if setting in find_method(name).Settings.model_fields]
