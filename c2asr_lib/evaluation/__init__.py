"""Scoring features and learners. Nothing here trains one, or changes it."""
