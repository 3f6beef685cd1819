# The rates of the two objectives with a trailing target, for finetuning on the first task.
threads: 1
set: {evaluate_on: valid, stop_after: 1}
grid: {method: finetune, objective: [byol, moco], lr: [0.001, 0.003, 0.01], seed: [0, 1, 2]}
