"""The worker process that builds, checks and times, and its handle in the parent."""
