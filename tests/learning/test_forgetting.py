"""The lessons' stories on real training. Each margin is well inside the smallest gap over the five recorded seeds."""

import c2asr_lib as cl


def test_finetuning_learns_and_c2asr_keeps_more_of_the_first_task():
    finetune, c2asr = (cl.run(method, stop_after=2, progress=False) for method in ("finetune", "c2asr"))
    assert finetune.learning_accuracy > finetune.baselines["random_encoder"] + 10
    assert c2asr.accuracy_matrix[1][0] > finetune.accuracy_matrix[1][0] + 4


def test_task_free_the_floor_forgets_and_replay_does_not():
    floor = cl.run("er", setting="task_free", memory_size=0, progress=False)
    assert floor.fm > 30
    for method in ("er", "dualnet"):
        assert cl.run(method, setting="task_free", progress=False).accuracy > floor.accuracy + 20
