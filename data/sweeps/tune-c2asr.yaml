# One weight for each method, three values of each, on a shortened stream.
preset: laptop
threads: 1
set: {evaluate_on: valid, stop_after: 2, epochs: 15}
grid:
  - {method: lump, mixup_alpha: [0.1, 0.4, 1], seed: [0, 1, 2]}
  - {method: cassle, distillation_weight: [0.3, 1, 3], seed: [0, 1, 2]}
  - {method: c2asr, continuity_weight: [0.2, 1, 5], seed: [0, 1, 2]}
