# The control for C²ASR's Table 3: rehearsal passes as many images backward as C²ASR does.
threads: 1
grid: {method: rehearsal, objective: [barlow, moco, byol, simsiam], seed: [10, 11, 12, 13, 14]}
