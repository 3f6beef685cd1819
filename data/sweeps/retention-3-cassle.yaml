# CaSSLe, with the weight that won in tune-retention-3-methods.yaml. docs/claims.md fixes its contrasts with C²ASR.
preset: retention
threads: 1
grid:
  - {method: cassle, seed: [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]}
score_on: [mnist]
