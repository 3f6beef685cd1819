# The rest of that search: longer training at a higher rate, with two weight decays, and then twice as long again.
preset: retention
threads: 1
set: {evaluate_on: valid}
grid:
  - {method: [finetune, multitask], weight_decay: [0.6, 0.9], seed: [0, 1, 2]}
  - {method: multitask, weight_decay: [0.6, 0.9], epochs: 80, seed: 0}
