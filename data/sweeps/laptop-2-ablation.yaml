# C²ASR, less one idea at a time. Without the continuity loss, the buffer is rehearsed, or nothing would read it.
preset: laptop
threads: 1
set: {method: c2asr}
grid:
  - {stability_selection: false, seed: [10, 11, 12]}
  - {repulsion: false, seed: [10, 11, 12]}
  - {continuity_weight: 0, replay_in_ssl: true, seed: [10, 11, 12]}
