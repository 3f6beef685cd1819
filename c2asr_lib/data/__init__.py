"""From files to a stream of tasks, and from stored images to views."""

from .augment import Augment, mixup
from .batch import UNLABELLED, Batch, Spec
from .catalogue import DATASETS, find_dataset, locate_dataset
from .scenarios import load_stream, split_classes
from .stream import Stream, Task, batch_rows, batches_per_epoch

__all__ = [
    "DATASETS",
    "UNLABELLED",
    "Augment",
    "Batch",
    "Spec",
    "Stream",
    "Task",
    "batch_rows",
    "batches_per_epoch",
    "find_dataset",
    "load_stream",
    "locate_dataset",
    "mixup",
    "split_classes",
]
