"""Decides when more search is unlikely to pay."""

from __future__ import annotations

import math

_GAIN = 1.01


class Progress:
    def __init__(self, size: int) -> None:
        self._patience = 3 * math.log2(size + 1)
        self._record = math.inf
        self._fruitless = 0

    def add(self, time: float, *, asked: bool, guessed: bool) -> None:
        if time * _GAIN < self._record:
            self._record, self._fruitless = time, 0
        elif asked and math.isfinite(self._record):
            self._fruitless += 1

    def patience_used(self) -> float:
        return self._fruitless / self._patience
