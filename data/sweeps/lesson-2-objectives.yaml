# C²ASR's Table 3.
table: c2asr-3
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
