"""From files to a stream of tasks, and from stored images to views."""

from .augment import Augment, mixup
from .batch import Batch, Spec
from .datasets import DATASETS
from .stream import Stream, Task, load_stream, split_classes

__all__ = ["DATASETS", "Augment", "Batch", "Spec", "Stream", "Task", "load_stream", "mixup", "split_classes"]
