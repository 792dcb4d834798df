"""Look up, fall back and launch on the caller's queue."""
