# DualNet beside its baselines, each with and without augmentation.
table: dualnet-online
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
