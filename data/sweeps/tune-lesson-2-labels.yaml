# The weights of C²ASR's baselines at lesson, with labels.
threads: 1
set: {evaluate_on: valid, objective: supervised}
grid:
  - {method: si, penalty_weight: [0.1, 1, 10], seed: &seeds [0, 1, 2]}
  - {method: der, response_weight: [0.03, 0.3, 3], seed: *seeds}
  - {method: gss, comparisons: [1, 3, 10], seed: *seeds}
