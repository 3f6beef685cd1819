"""The inputs that `cross_correlation` shares with `barlow_twins_loss`, which is built on it."""

from .trials import floats

# Centred, the columns are (−1, 0, 1) and 2(1, −1, 0), then 3(−1, 1, 0) and 2(0, 1, −1).
VIEWS = floats([[1, 4], [2, 0], [3, 2]]), floats([[0, 5], [6, 7], [3, 3]])
C = floats([[0.5, -0.5], [-1, -0.5]])

# Two images correlate by ±1, and the third dimension of the first view is constant.
DEAD_VIEWS = floats([[0, 2, 5], [2, 0, 5]]), floats([[1, 0, 2], [3, 4, 0]])
DEAD_C = floats([[1, 1, -1], [-1, -1, 1], [0, 0, 0]])

# Stands in for eps=0, which an answer that uses batch_norm would refuse.
LEAST_EPS = 1e-12
