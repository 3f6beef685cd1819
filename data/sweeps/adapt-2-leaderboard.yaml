# The leaderboard on PACS. docs/claims.md fixes its contrasts, and the tuning that must come first. The kit holds no records of it.
# Give the images with --set dataset=pacs-64, which docs/results.md says how to make.
preset: adapt
threads: 1
set: {scenario: domain, task_order: "photo,art_painting,cartoon,sketch", hold_out: scattered, extendable: false}
grid:
  - {method: [finetune, rehearsal, average, lump, cassle, pnr, c2asr], seed: [20, 21, 22, 23, 24]}
