"""Decides when more search is unlikely to pay."""

from __future__ import annotations

import math
from time import monotonic

# A record must beat the last one by this factor, so that noise does not keep a search going.
_GAIN, _GAIN_ON_CPU = 1.01, 1.05
# Trials without a record that settle a space of 1,000 configs. The count grows with the fourth root of the size.
_PATIENCE, _LARGEST = 32, 10**6
# The share of them that is enough while a first guess is this close to the record, since another search chose it.
_GUESSED, _CLOSE = 0.7, 1.03
# On a CPU each trial costs a compilation, and the timings are too noisy to show the last few percent.
_ON_CPU, _LEAST_ON_CPU = 0.5, 10
# The share of the patience that the rapid mode has. Gains that leave two times close do not count in it.
_HURRIED = 0.4
_EXTRA_TRIALS, _CHEAP_SECONDS = 32, 0.005


class Patience:
    def __init__(self, size: int, device_kind: str, *, hurried: bool = False) -> None:
        patience = _PATIENCE * math.pow(min(max(size, 1), _LARGEST) / 1000, 0.25)
        self._patience = min(patience, max(_ON_CPU * patience, _LEAST_ON_CPU)) if device_kind == "cpu" else patience
        self._gain = _GAIN_ON_CPU if device_kind == "cpu" else _GAIN
        if hurried:
            self._patience, self._gain = _HURRIED * self._patience, max(self._gain, _CLOSE)
        self._record = self._best_guess = math.inf
        self._fruitless = 0

    def add(self, time: float, *, asked: bool, guessed: bool) -> None:
        """Only asked trials use up patience: the others were not aimed at the record."""
        if guessed:
            self._best_guess = min(self._best_guess, time)
        if time * self._gain < self._record:
            self._record, self._fruitless = time, 0
        elif asked and math.isfinite(self._record):
            self._fruitless += 1

    @property
    def guess_holds(self) -> bool:
        return self._best_guess < _CLOSE * self._record

    def used(self) -> float:
        """1 or more once the search has settled."""
        return self._fruitless / (self._patience * (_GUESSED if self.guess_holds else 1))


class Overtime:
    """Where trials are cheap, a search goes on a little after it first settles, which finds peaks that stand alone.

    With `seconds`, they are cheap for as long as all of them together have taken less than that.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._start, self._seconds = monotonic(), seconds
        self._settled_at = math.inf

    def is_over(self, trials: int) -> bool:
        """To be asked whenever the search is settled."""
        self._settled_at = min(self._settled_at, trials)
        costly = monotonic() - self._start >= (self._seconds or _CHEAP_SECONDS * trials)
        return costly or trials - self._settled_at >= _EXTRA_TRIALS
