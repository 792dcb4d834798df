"""The one way in which the compiler declines."""


class Untouched(Exception):
    """A kernel cannot be read or rewritten, and so runs as it is. The message says why."""
