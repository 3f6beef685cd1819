# The same with a tenth and a quarter of the labels.
table: dualnet-semi
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
