# The main rows of C²ASR's Table 1.
preset: laptop
threads: 1
grid: {method: [finetune, lump, cassle, c2asr, multitask], seed: [10, 11, 12]}
