# The leaderboard on PACS, whose contrasts docs/claims.md fixes. Each method has the value that won in tune-adapt.yaml.
# Give the images with --set dataset=pacs-64. docs/results.md says how to make that folder.
preset: adapt
threads: 1
set: {scenario: domain, task_order: "photo,art_painting,cartoon,sketch", hold_out: scattered, extendable: false}
grid:
  - {method: finetune, lr: 0.00002, seed: &seeds [20, 21, 22, 23, 24]}
  - {method: [rehearsal, average, lump, cassle, pnr, c2asr], seed: *seeds}
