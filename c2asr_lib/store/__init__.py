"""What a run leaves on disk, and how it is recognised and read back."""
