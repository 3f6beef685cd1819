"""The lesson's story on real training: finetuning learns and forgets, and C²ASR forgets less.

Each margin is well inside the smallest gap over the eight seeds used for tuning and reporting.
"""

import pytest

import c2asr_lib as cl


@pytest.fixture(scope="module")
def finetune():
    return cl.run("finetune", progress=False)


def test_finetuning_learns_and_forgets(finetune):
    assert finetune.learning_accuracy > max(finetune.baselines.values()) + 4
    assert finetune.forgetting > 2


def test_c2asr_keeps_the_old_tasks(finetune):
    result = cl.run("c2asr", progress=False)
    assert result.forgetting < finetune.forgetting
    assert result.all_class_accuracy > finetune.all_class_accuracy + 3
