"""The DualNet paper's protocol, and the parts that its methods share."""

from .base import OnlineLearner
from .replay import ReplayLearner, SoftLabelLearner
from .slow import SlowLearning, SlowSettings

__all__ = ["OnlineLearner", "ReplayLearner", "SlowLearning", "SlowSettings", "SoftLabelLearner"]
