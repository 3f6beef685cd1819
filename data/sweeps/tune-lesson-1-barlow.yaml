# The weights of C²ASR and its baselines at lesson, without labels.
threads: 1
set: {evaluate_on: valid}
grid:
  - {method: si, penalty_weight: [0.1, 1, 10, 100], seed: &seeds [0, 1, 2]}
  - {method: der, response_weight: [1, 10, 100], seed: *seeds}
  - {method: lump, mixup_alpha: [0.1, 0.4, 1], seed: *seeds}
  - {method: cassle, distillation_weight: [0.3, 1, 3], seed: *seeds}
  - {method: c2asr, continuity_weight: [30, 100], seed: *seeds}
  - {method: c2asr, beta_start: 1, beta_end: 2, seed: *seeds}
