"""Many runs from one file, on this machine or on Slurm. docs/clusters.md is the manual.

Nothing is imported here, because a job must be able to load `worker` without loading PyTorch.
"""
