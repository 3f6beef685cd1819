"""One reader for each benchmark, and the downloading and caching that they share."""
