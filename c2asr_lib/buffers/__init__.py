"""Memories of past images."""

from .asr import ASRMemory, keep_extremes, slot_counts, spread_ranks
from .memory import Memory
from .reservoir import Reservoir
from .rings import TaskRings

__all__ = ["ASRMemory", "Memory", "Reservoir", "TaskRings", "keep_extremes", "slot_counts", "spread_ranks"]
