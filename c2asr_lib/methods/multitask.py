"""The usual upper reference: finetuning on all tasks at once, so that there is nothing to forget."""

from ..learner import Learner


class Multitask(Learner):
    pools_tasks = True
