# The adapt preset on test images. Give them with --set dataset=pacs-64. docs/results.md says how to make that folder.
preset: adapt
threads: 1
set: {scenario: domain, task_order: "photo,art_painting,cartoon,sketch", hold_out: scattered, extendable: false}
grid:
  - {method: [average, finetune], seed: [10, 11, 12, 13, 14]}
  - {method: [rehearsal, c2asr], seed: 10}
