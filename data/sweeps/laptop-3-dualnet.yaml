# DualNet beside ER and DER++, without its slow phase, and with a tenth of the labels.
preset: laptop
threads: 1
grid:
  - {method: dualnet, setting: [task_aware, task_free], seed: &ten [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]}
  - {method: dualnet, slow_rounds: 0, setting: [task_aware, task_free], seed: *ten}
  - {method: [er, derpp], setting: [task_aware, task_free], seed: *ten}
  - {method: [er, dualnet], labelled_fraction: 0.1, seed: [10, 11, 12]}
  - {method: dualnet, slow_rounds: 0, labelled_fraction: 0.1, seed: [10, 11, 12]}
