"""Memories of past images."""

from .asr import ASRMemory, keep_extremes, slot_counts, spread_ranks
from .memory import Memory
from .reservoir import Reservoir

__all__ = ["ASRMemory", "Memory", "Reservoir", "keep_extremes", "slot_counts", "spread_ranks"]
