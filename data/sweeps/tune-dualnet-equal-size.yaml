# ER and DER++ with as many weights as DualNet. The candidates and the shortened stream are those of tune-dualnet.
preset: laptop
threads: 1
set: {evaluate_on: valid, stop_after: 3, train_per_class: 400, width: 28}
grid:
  - {method: er, setting: [task_aware, task_free], lr: [0.03, 0.1], steps: [2, 3], seed: [0, 1, 2]}
  - {method: derpp, setting: [task_aware, task_free], lr: [0.03, 0.1], logit_weight: [0.1, 0.3], seed: [0, 1, 2]}
