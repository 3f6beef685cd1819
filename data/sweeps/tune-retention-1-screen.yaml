# The search for a regime that forgets. First come the objective and the task order, under the laptop preset's optimiser.
preset: laptop
threads: 1
set: {evaluate_on: valid, valid_per_class: 1000, width: 16, epochs: 20}
grid:
  - method: [finetune, multitask]
    objective: [simclr, barlow, simsiam]
    task_groups: "bird, cat; deer, dog; frog, horse; airplane, automobile; ship, truck"
    seed: 0
  - {method: finetune, objective: simclr, seed: 0}
