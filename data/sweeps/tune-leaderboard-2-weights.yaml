# Three values of each method's weight: those that `c2asr tune` tries.
threads: 1
set: {objective: simclr, evaluate_on: valid}
grid:
  - {method: si, penalty_weight: [0.1, 1, 10], seed: &seeds [0, 1, 2]}
  - {method: der, response_weight: [0.03, 0.3, 3], seed: *seeds}
  - {method: rehearsal, replay_size: [25, 50, 100], seed: *seeds}
  - {method: average, earlier_share: [0.35, 0.5, 0.65], seed: *seeds}
  - {method: lump, mixup_alpha: [0.1, 0.4, 1], seed: *seeds}
  - {method: cassle, distillation_weight: [0.3, 1, 3], seed: *seeds}
  - {method: pfr, distillation_weight: [0.2, 1, 5], seed: *seeds}
  - {method: pnr, repulsion_weight: [0.2, 1, 2], seed: *seeds}
  - {method: osiris, consolidation_weight: [0.15, 0.5, 1.5], seed: *seeds}
  - {method: edsr, replay_weight: [0.3, 1, 3], seed: *seeds}
  - {method: cromo, distillation_weight: [0.3, 1, 3], seed: *seeds}
  - {method: c2asr, continuity_weight: [0.2, 1, 5], seed: *seeds}
