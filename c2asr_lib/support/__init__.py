"""Plumbing that knows nothing of learning: files, locks, devices and limits."""
