# Does the lower precision cost accuracy? It needs a processor that has bf16 to be quick.
preset: laptop
threads: 1
grid: {method: finetune, precision: bf16, seed: [10, 11, 12]}
