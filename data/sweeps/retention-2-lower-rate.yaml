# The test at the rate that is best for finetuning, whose own runs are in retention-1-test.yaml.
# docs/claims.md fixes the contrasts.
preset: retention
threads: 1
set: {lr: 0.003}
grid:
  - {method: [lump, rehearsal, c2asr], seed: &seeds [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
  - {method: c2asr, stability_selection: false, seed: *seeds}
  - {method: c2asr, repulsion: false, seed: *seeds}
score_on: [mnist]
