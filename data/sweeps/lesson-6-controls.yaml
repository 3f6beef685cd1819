# No memory, DualNet without its slow phase, and DualNet with the public code's stale soft labels.
grid:
  - {method: er, memory_size: 0, setting: [task_aware, task_free], seed: [10, 11, 12, 13, 14]}
  - {method: dualnet, slow_rounds: 0, setting: [task_aware, task_free], seed: [10, 11, 12, 13, 14]}
  - {method: dualnet, slow_rounds: 0, labelled_fraction: [0.1, 0.25], seed: [10, 11, 12, 13, 14]}
  - {method: dualnet, setting: task_free, stale_soft_labels: true, seed: [10, 11, 12, 13, 14]}
threads: 1
