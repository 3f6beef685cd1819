# C²ASR less one idea at a time, and plain rehearsal, to go beside its Table 1. It needs a GPU, and the kit holds no records of it.
preset: paper
grid:
  - {method: c2asr, stability_selection: false, seed: [10, 11, 12]}
  - {method: c2asr, repulsion: false, seed: [10, 11, 12]}
  - {method: rehearsal, seed: [10, 11, 12]}
