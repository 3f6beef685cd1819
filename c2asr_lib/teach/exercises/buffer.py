"""The exercises of lesson 04."""

from ...buffers.asr import keep_extremes, slot_counts, spread_ranks
from . import converters
from .exercise import Exercise
from .trials import Case

_LESSON = "04_buffer_updates"
_RANKED = [0, 2, 3, 5, 6, 8, 9]
_SPARE_SLOT = "When k is odd, the spare slot goes to the unstable end, which is the end of the list."
_HALVES = "Halves round up here. Python's round, and PyTorch's and NumPy's, take them to the nearest even number."

EXERCISES = (
    Exercise(
        _LESSON,
        slot_counts,
        converters.whole_pair,
        "k is capacity / t, rounded down. q is what is left when each of the t − 1 old tasks has k.",
        [
            Case(
                (11, 3),
                (3, 5),
                [
                    ((3, 3), "The new task also takes the slots that the division leaves over."),
                    ((5, 3), "The two are swapped. Return k first, then q."),
                    ((3, 2), "There are t − 1 old tasks, and not t."),
                    ((3, 8), "Each of the t − 1 old tasks has k slots of its own."),
                    ((4, 3), "Round k down, with //."),
                ],
            ),
            Case((7, 1), (7, 7)),
            Case((12, 4), (3, 3)),
            Case((9, 5), (1, 5)),
        ],
    ),
    Exercise(
        _LESSON,
        keep_extremes,
        converters.whole_list,
        "Keep the first k // 2 entries, and as many from the end as make k.",
        [
            Case(
                (_RANKED, 4),
                [0, 2, 8, 9],
                [
                    ([0, 2, 3, 5], "That keeps only the stable end. Keep both ends, and drop the middle."),
                    ([5, 6, 8, 9], "That keeps only the unstable end. Keep both ends, and drop the middle."),
                    ([0, 1, 5, 6], "Those are places in the list. Return the entries."),
                    ([0, 2, 3, 5, 5, 6, 8, 9], "k is the number to keep in all, and not at each end."),
                    *(
                        (kept, "The slice must stay in its order.")
                        for kept in ([0, 9, 2, 8], [0, 2, 9, 8], [8, 9, 0, 2])
                    ),
                ],
            ),
            Case(
                (_RANKED, 3),
                [0, 8, 9],
                [([0, 2, 9], _SPARE_SLOT), ([0, 9], f"That is one entry too few. {_SPARE_SLOT}")],
            ),
            Case((_RANKED, 5), [0, 2, 6, 8, 9], [([0, 2, 3, 8, 9], _SPARE_SLOT)]),
            Case(([1, 4, 6, 7], 1), [7], [([1], _SPARE_SLOT)]),
            Case(([1, 4, 6], 3), [1, 4, 6]),
            Case(([1, 4, 6], 5), [1, 4, 6], hint="A slice of k entries or fewer has nothing to drop, or to repeat."),
            Case(([1, 4], 0), [], [([1, 4], "ranked[-0:] is the whole list, and not an empty one.")]),
        ],
    ),
    Exercise(
        _LESSON,
        spread_ranks,
        converters.whole_list,
        "Rank j is j × (n − 1) / (q − 1), rounded half up, for j from 0 to q − 1.",
        [
            Case(
                (12, 4),  # 0, 3⅔, 7⅓, 11
                [0, 4, 7, 11],
                [
                    ([0, 3, 7, 11], "That rounds down. Round to the nearest rank."),
                    ([0, 4, 8, 11], "That rounds up. Round to the nearest rank."),
                    ([0, 4, 8, 12], "The last rank is n − 1, so the spacing is (n − 1) / (q − 1)."),
                    ([0, 3, 6, 9], "That stops short of the last rank. The spacing is (n − 1) / (q − 1), unrounded."),
                    ([0, 3, 6, 8], "q ranks have q − 1 gaps between them, and not q."),
                    *(
                        (ranks, "That is line 9 as printed. Start from rank 0.")
                        for ranks in ([3, 6, 9, 12], [2, 5, 8, 11])
                    ),
                ],
            ),
            Case((11, 5), [0, 3, 5, 8, 10], [([0, 2, 5, 8, 10], _HALVES)]),  # 0, 2.5, 5, 7.5, 10
            Case((9, 2), [0, 8]),
            Case((4, 4), [0, 1, 2, 3]),
            Case((3, 5), [0, 1, 2], hint="There are more slots than images, so return every rank, once."),
            Case((6, 1), [0], hint="With one slot there is no spacing to work out. Return just rank 0."),
        ],
    ),
)
