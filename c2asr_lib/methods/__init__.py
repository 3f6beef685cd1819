"""The continual methods, by name. No method imports another."""

from ..learner import Learner
from .c2asr import C2ASR
from .multitask import Multitask

METHODS: dict[str, type[Learner]] = {"finetune": Learner, "multitask": Multitask, "c2asr": C2ASR}
