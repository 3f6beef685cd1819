# Rehearsal and C²ASR at the rate that is best for finetuning, whose own runs are in retention-1-test.yaml.
# docs/claims.md fixes the contrasts.
preset: retention
threads: 1
grid:
  - {method: [rehearsal, c2asr], lr: 0.003, seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
score_on: [mnist]
