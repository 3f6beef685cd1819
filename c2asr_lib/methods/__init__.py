"""The continual methods, by name. No method imports another."""

from ..learner import Learner
from .agem import AGEM
from .c2asr import C2ASR
from .cassle import CaSSLe
from .ctn import CTN
from .der import DER
from .derpp import DERPlusPlus
from .dualnet import DualNet
from .er import ER
from .gss import GSS
from .lump import LUMP
from .multitask import Multitask
from .offline import Offline
from .pnn import PNN
from .si import SI

METHODS: dict[str, type[Learner]] = {
    # The C²ASR paper's
    "finetune": Learner,
    "multitask": Multitask,
    "c2asr": C2ASR,
    "lump": LUMP,
    "cassle": CaSSLe,
    "si": SI,
    "der": DER,
    "pnn": PNN,
    "agem": AGEM,
    "gss": GSS,
    # The DualNet paper's
    "dualnet": DualNet,
    "er": ER,
    "derpp": DERPlusPlus,
    "ctn": CTN,
    "offline": Offline,
}
