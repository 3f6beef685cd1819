# Four candidates for each method in each setting, on a shortened stream. Each four includes the authors' own.
preset: laptop
threads: 1
set: {evaluate_on: valid, stop_after: 3, train_per_class: 400}
grid:
  - {method: er, setting: [task_aware, task_free], lr: [0.03, 0.1], steps: [2, 3], seed: [0, 1, 2]}
  - {method: derpp, setting: [task_aware, task_free], lr: [0.03, 0.1], logit_weight: [0.1, 0.3], seed: [0, 1, 2]}
  - {method: dualnet, setting: task_aware, lr: [0.03, 0.1], slow_lr: [0.0003, 0.03], seed: [0, 1, 2]}
  - method: dualnet
    setting: task_free
    stale_soft_labels: true
    soft_label_weight: [10, 1]
    slow_lr: [0.0003, 0.03]
    seed: [0, 1, 2]
