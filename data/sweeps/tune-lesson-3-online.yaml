# DualNet and its baselines at lesson. Each grid varies one key, and leaves the others at their defaults.
threads: 1
set: {evaluate_on: valid}
grid:
  - {method: er, setting: task_aware, lr: [0.03, 0.1, 0.3, 0.5], seed: &seeds [0, 1, 2]}
  - {method: er, setting: task_free, lr: [0.03, 0.1, 0.3], seed: *seeds}
  - {method: er, setting: &both [task_aware, task_free], steps: [1, 2, 3], seed: *seeds}
  - {method: derpp, setting: *both, lr: [0.03, 0.1, 0.3, 0.5], seed: *seeds}
  - {method: derpp, setting: *both, logit_weight: [0.03, 0.1, 0.3], seed: *seeds}
  - {method: ctn, lr: [0.01, 0.03, 0.1, 0.3], seed: *seeds}
  - {method: ctn, soft_label_weight: [2, 6, 20], seed: *seeds}
  - {method: dualnet, setting: *both, lr: [0.03, 0.1, 0.3], seed: *seeds}
  - {method: dualnet, setting: *both, slow_lr: [0.0003, 0.003, 0.03], seed: *seeds}
  - {method: dualnet, setting: task_free, stale_soft_labels: [false, true], seed: *seeds}
  - {method: offline, setting: *both, lr: [0.03, 0.1, 0.3], seed: *seeds}
