# C²ASR's Tables 1 and 2. Its runs also record what stability goes with.
preset: laptop
threads: 1
grid: {method: [finetune, lump, cassle, c2asr, multitask], seed: [10, 11, 12]}
score_on: [mnist, fashion_mnist]
