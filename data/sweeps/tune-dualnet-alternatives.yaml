# Task-free, DualNet trails DER++ in tune-dualnet. So: without the public code's stale soft labels, and as printed.
preset: laptop
threads: 1
set: {method: dualnet, setting: task_free, evaluate_on: valid, stop_after: 3, train_per_class: 400, stale_soft_labels: false}
grid:
  - {soft_label_weight: [10, 1], seed: [0, 1, 2]}
  - {variant: as_printed, soft_label_weight: 2, seed: [0, 1, 2]}
