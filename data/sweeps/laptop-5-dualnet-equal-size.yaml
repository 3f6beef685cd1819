# ER and DER++ with as many weights as DualNet. In tune-dualnet-equal-size, only task-free ER left its usual values.
preset: laptop
threads: 1
set: {width: 28}
grid:
  - {method: er, setting: task_aware, seed: &ten [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}
  - {method: er, setting: task_free, lr: 0.1, seed: *ten}
  - {method: derpp, setting: [task_aware, task_free], seed: *ten}
