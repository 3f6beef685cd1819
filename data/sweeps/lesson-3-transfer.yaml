# C²ASR's Table 2, from the digits to the garments.
table: c2asr-2
grid: {seed: [10, 11, 12, 13, 14]}
threads: 1
