# What the paper leaves open, one change at a time, on the stream of tune-c2asr. Teachers differ only from task 3.
preset: laptop
threads: 1
set: {method: c2asr, evaluate_on: valid, epochs: 15}
grid:
  - {stop_after: 2, beta_start: 0, seed: [0, 1, 2]}
  - {stop_after: 2, beta_end: [1, 4], seed: [0, 1, 2]}
  - {stop_after: 2, discriminator_input: features, seed: [0, 1, 2]}
  - {stop_after: 2, continuity_weight: 0, replay_in_ssl: true, seed: [0, 1, 2]}
  - {stop_after: 3, teachers: [per_task, latest], seed: [0, 1, 2]}
