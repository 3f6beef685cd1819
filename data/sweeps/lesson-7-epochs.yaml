# The DualNet supplement's Table 2.
table: dualnet-2
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
