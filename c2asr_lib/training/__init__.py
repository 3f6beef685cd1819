"""One run, from a request to its result: settings, the loop, resuming and progress."""
