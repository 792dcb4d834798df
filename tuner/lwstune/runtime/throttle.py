"""Keeps `tune=True` from searching on every call where a scalar that the winner depends on keeps changing."""

from __future__ import annotations

from collections import Counter

_PROMPT_SEARCHES = 2  # enough for a flag, or for the two passes of a filter
_REPEATS = 16
_MOST_COUNTED = 4096


class Throttle:
    """For one problem. After its first searches, a call must recur to earn another, and twice as often each time."""

    def __init__(self) -> None:
        self._searches = 0
        self._misses = Counter[object]()

    def is_due(self, call: object, stored_results: int) -> bool:
        """Counts a call that nothing stored covers."""
        if len(self._misses) >= _MOST_COUNTED:
            self._misses.clear()
        self._misses[call] += 1
        return (
            max(self._searches, stored_results) < _PROMPT_SEARCHES or self._misses[call] >= _REPEATS << self._searches
        )

    def note_search(self) -> None:
        self._searches += 1
        self._misses.clear()
