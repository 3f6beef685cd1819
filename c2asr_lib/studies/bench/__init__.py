"""`c2asr bench`: the kit's steps, timed beside the usual PyTorch loop. docs/speed.md gives the method."""
