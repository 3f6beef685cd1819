"""The cases that are timed. Nothing heavy is imported here, so that the command can check a name at once."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class BenchCase:
    title: str
    preset: str
    work: Literal["finetune", "c2asr", "stability", "dualnet"]
    precision: str = "fp32"  # the kit's; the plain loop is always in fp32
    past_tasks: int = 0
    changes: dict[str, Any] = field(default_factory=dict)


CASES = {
    "lesson": BenchCase("Training step", "lesson", "finetune"),
    "paper": BenchCase("Training step", "paper", "finetune"),
    "paper-bf16": BenchCase("Training step, bf16", "paper", "finetune", precision="bf16"),
    "teachers-4": BenchCase("C²ASR step, 4 teachers", "laptop", "c2asr", past_tasks=4),
    # Twenty tasks need CIFAR-100's classes. Without its mixup, the two rows differ only in their teachers.
    "teachers-19": BenchCase(
        "C²ASR step, 19 teachers", "laptop", "c2asr", past_tasks=19, changes={"dataset": "cifar100", "mixup": False}
    ),
    "stability": BenchCase("Stability of 24 images", "laptop", "stability", changes={"batch_size": 24}),
    "dualnet": BenchCase("DualNet batch", "laptop", "dualnet", past_tasks=4),
}
