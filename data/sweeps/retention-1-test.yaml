# The test of C²ASR at equal compute and memory. docs/claims.md fixes its contrasts.
preset: retention
threads: 1
grid:
  - {method: [finetune, recalibration, lump, rehearsal, c2asr, multitask], seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
  - {method: finetune, lr: 0.003, seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
  - {method: c2asr, stability_selection: false, seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
  - {method: c2asr, repulsion: false, seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
score_on: [mnist]
