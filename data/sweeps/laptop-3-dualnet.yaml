# DualNet beside ER and DER++, without its slow phase, and with a tenth of the labels.
preset: laptop
threads: 1
grid:
  - {method: [er, derpp, dualnet], setting: [task_aware, task_free], seed: [10, 11, 12]}
  - {method: dualnet, slow_rounds: 0, setting: [task_aware, task_free], seed: [10, 11, 12]}
  - {method: [er, dualnet], labelled_fraction: 0.1, seed: [10, 11, 12]}
  - {method: dualnet, slow_rounds: 0, labelled_fraction: 0.1, seed: [10, 11, 12]}
