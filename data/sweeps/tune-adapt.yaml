# Three values of each method's weight, and three rates for finetuning.
# Give the images with --set dataset=pacs-64. docs/results.md says how to make that folder.
preset: adapt
threads: 1
set: {scenario: domain, task_order: "photo,art_painting,cartoon,sketch", hold_out: scattered, evaluate_on: valid, extendable: false}
grid:
  - {method: finetune, lr: [0.00002, 0.00005, 0.00012], seed: &seeds [0, 1, 2]}
  - {method: average, earlier_share: [0.35, 0.5, 0.65], seed: *seeds}
  - {method: lump, mixup_alpha: [0.1, 0.4, 1], seed: *seeds}
  - {method: cassle, distillation_weight: [0.3, 1, 3], seed: *seeds}
  - {method: rehearsal, replay_size: [16, 32, 64], seed: *seeds}
  - {method: pnr, repulsion_weight: [0.2, 1, 2], seed: *seeds}
  - {method: c2asr, continuity_weight: [0.2, 1, 5], seed: *seeds}
