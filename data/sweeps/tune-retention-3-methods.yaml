# Each method's candidates, on the whole stream. Where stored images join the batch, the batch and the epochs shrink,
# so that every run makes about 400 updates a task and passes 800,000 views backward.
preset: retention
threads: 1
set: {evaluate_on: valid}
grid:
  - {method: finetune, lr: [0.001, 0.003, 0.01], seed: [0, 1, 2]}
  - {method: multitask, lr: [0.001, 0.003, 0.01], seed: [0, 1, 2]}
  - {method: lump, mixup_alpha: [0.1, 0.4, 1, 3], seed: [0, 1, 2]}
  - {method: cassle, distillation_weight: [0.1, 0.3, 1, 3], seed: [0, 1, 2]}
  - {method: rehearsal, replay_size: 25, batch_size: 182, epochs: 36, seed: [0, 1, 2]}
  - {method: rehearsal, replay_size: 68, batch_size: 143, epochs: 29, seed: [0, 1, 2]}
  - {method: rehearsal, replay_size: 125, batch_size: 100, epochs: 20, seed: [0, 1, 2]}
  - {method: rehearsal, replay_size: 173, batch_size: 67, epochs: 13, seed: [0, 1, 2]}
  - {method: rehearsal, replay_size: 200, batch_size: 40, epochs: 8, seed: [0, 1, 2]}
  - {method: c2asr, continuity_weight: 0.2, replay_size: 125, batch_size: 100, epochs: 20, seed: 0}
  - {method: c2asr, continuity_weight: [1, 5, 25], replay_size: 125, batch_size: 100, epochs: 20, seed: [0, 1, 2]}
  - {method: c2asr, continuity_weight: 5, replay_size: 68, batch_size: 143, epochs: 29, seed: [0, 1, 2]}
  - {method: c2asr, continuity_weight: 5, replay_size: 25, batch_size: 182, epochs: 36, seed: 0}
