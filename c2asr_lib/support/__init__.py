"""Plumbing that knows nothing of learning: files, locks, devices, limits and text."""
