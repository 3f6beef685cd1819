# Every method that learns without labels, under the one objective that they share. docs/claims.md fixes the contrasts.
threads: 1
set: {objective: simclr}
grid:
  - method: [finetune, pnn, si, der, recalibration, rehearsal, average, lump, cassle, pfr, pnr, osiris, edsr, cromo, c2asr, multitask]
    seed: &seeds [10, 11, 12, 13, 14]
  - {method: finetune, epochs: 70, seed: *seeds}
