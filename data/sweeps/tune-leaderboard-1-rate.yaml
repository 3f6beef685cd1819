# The rate that every method of the leaderboard shares, chosen on finetuning alone.
threads: 1
set: {objective: simclr, evaluate_on: valid}
grid: {method: finetune, lr: [0.001, 0.003, 0.01, 0.03], seed: [0, 1, 2]}
