# Four rates for each method, at its usual weight. Give the images with --set dataset=pacs-64, which docs/results.md says how to make.
preset: adapt
threads: 1
set: {scenario: domain, task_order: "photo,art_painting,cartoon,sketch", hold_out: scattered, evaluate_on: valid, extendable: false}
grid:
  - {method: finetune, batch_size: 64, lr: &rates [0.00002, 0.00005, 0.00012, 0.0003], seed: &seeds [0, 1, 2]}
  - {method: rehearsal, replay_size: 32, lr: *rates, seed: *seeds}
  - {method: average, earlier_share: 0.5, lr: [0.00005, 0.00012, 0.0003, 0.00075], seed: *seeds}
  - {method: lump, mixup_alpha: 0.4, lr: *rates, seed: *seeds}
  - {method: cassle, distillation_weight: 1, lr: *rates, seed: *seeds}
  - {method: pnr, repulsion_weight: 1, lr: *rates, seed: *seeds}
  - {method: c2asr, continuity_weight: 1, lr: *rates, seed: *seeds}
