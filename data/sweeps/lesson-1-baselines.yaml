# Every row of C²ASR's Table 1. Its Table 4 comes from the same runs.
table: c2asr-1
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
