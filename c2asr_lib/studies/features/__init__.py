"""Turning a folder of images into a run's features, and searching them. docs/features.md describes it."""
