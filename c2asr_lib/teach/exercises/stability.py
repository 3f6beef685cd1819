"""The exercises of lesson 03."""

from typing import Any

import torch
from torch import Tensor

from ...stability import centrality, stability_score
from . import converters
from .exercise import Exercise, Function
from .trials import Case, floats

_LESSON = "03_stability_tsne"

# Class 0's unit rows add up to (1, 1), and class 1's to (1, 1.6).
_FEATURES, _LABELS = floats([[2, 0], [4, 0], [3, 4], [0, 1], [-3, 4]]), torch.tensor([1, 0, 1, 0, 1])
_OWN_CLASS = floats([1 / 3.56**0.5, 0.5**0.5, 1.88 / 3.56**0.5, 0.5**0.5, 0.68 / 3.56**0.5])


def _logits(tenths: Any) -> Tensor:
    """Logits for which "same" has these probabilities, in tenths."""
    same = floats(tenths)
    return torch.stack([same, 10 - same], dim=-1).log()


def _in_float64(answer: Function, pair_logits: Tensor) -> Tensor:
    """Scores crowd near 1, so an answer needs float64 to tell them apart, whether or not it converts."""
    return answer(pair_logits.cpu().double())


EXERCISES = (
    Exercise(
        _LESSON,
        stability_score,
        converters.doubles,
        "Take a softmax over the last dimension, keep class 0, and average over each image's m × m pairs.",
        [
            Case(
                (_logits([[[9, 7], [8, 2]], [[1, 5], [3, 3]]]),),
                [0.65, 0.3],
                [
                    ([0.35, 0.7], 'That is the probability of "different". "Same" is class 0.'),
                    ([2.6, 1.2], "That is the sum over the pairs. Divide by m²."),
                    ([1.3, 0.6], "There are m² pairs, and not m."),
                    ([0.55, 0.2], "Only the pairs with i = j were used. Try each first view with each second view."),
                    (0.475, "That averages over the images too. Return one score for each."),
                    (
                        [1 / (1 + (48 / 1008) ** 0.25), 1 / (1 + 49**0.25)],
                        "The logits were averaged before the softmax. Average the probabilities.",
                    ),
                    (
                        [(9 / 10 + 7 / 8 + 8 / 9 + 2 / 3) / 4, (1 / 2 + 5 / 6 + 3 / 4 + 3 / 4) / 4],
                        "A sigmoid of one logit ignores the other. Take a softmax over the two.",
                    ),
                    (floats([1008, 45]).log() / 4, "Those are logits. A softmax turns them into probabilities."),
                ],
            ),
            Case((_logits([[[9, 1, 2], [8, 4, 1], [7, 2, 2]]]),), [0.4]),
            Case((_logits([[[9]], [[2]], [[6]]]),), [0.9, 0.2, 0.6]),
        ],
        _in_float64,
    ),
    Exercise(
        _LESSON,
        centrality,
        converters.tensor,
        "Scale each row to length 1, average those within each class, and take each row's cosine with its class mean.",
        [
            Case(
                (_FEATURES, _LABELS),
                _OWN_CLASS,
                [
                    (
                        [2 / 68**0.5, 4 / 17**0.5, 7.6 / 68**0.5, 1 / 17**0.5, 5.2 / 68**0.5],
                        "Long rows pulled the mean their way. Scale the rows to length 1 before you average them.",
                    ),
                    (
                        [1 / 3, 0.5, 1.88 / 3, 0.5, 0.68 / 3],
                        "A mean of unit rows is shorter than 1. For a cosine, divide by its length too.",
                    ),
                    (floats([2, 2, 3.28, 2.6, 0.88]) / 10.76**0.5, "That is one mean for all. Each class has its own."),
                    (_OWN_CLASS[[1, 3, 0, 2, 4]], "The results are grouped by class. Keep the order of the images."),
                ],
            ),
            Case(
                (floats([[0, 3, 0], [1, 2, 2], [0, 0, 2]]), torch.tensor([7, 5, 7])),
                [0.5**0.5, 1, 0.5**0.5],
                hint="As in every task after the first, these labels do not start from 0. Use those that occur.",
            ),
        ],
    ),
)
