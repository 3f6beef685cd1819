"""The project's own upkeep. Run each as `python -m scripts.NAME`."""
