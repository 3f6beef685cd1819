# The DualNet supplement's Table 3.
table: dualnet-3
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
