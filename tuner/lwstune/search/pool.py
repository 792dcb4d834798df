"""Chooses the rows that are worth scoring, so that a trial costs about the same in a space of any size."""

from __future__ import annotations

import numpy as np

from lwstune.search.candidates import Candidates, Rows
from lwstune.search.features import Description, Features, Floats

_SAMPLE, _KEPT, _LEADERS = 1024, 256, 3


class Pool:
    """All rows of a small space. Of a large one: a sample, the last pool's best, and the neighbours of the leaders."""

    def __init__(self, candidates: Candidates, features: Features, random: np.random.Generator) -> None:
        self._candidates, self._features, self._random = candidates, features, random
        self._neighbours: dict[int, Rows] = {}
        self.is_whole = candidates.is_complete and len(candidates) <= 2 * _SAMPLE
        self._hold(np.arange(len(candidates) if self.is_whole else 0))

    def _hold(self, rows: Rows) -> None:
        self.rows = rows
        self.description: Description = self._features.of(self._candidates.codes[rows])
        # What the last pick made of each row.
        self.worth: Floats = np.zeros(len(rows))

    def holds(self, rows: list[int]) -> bool:
        return self.is_whole or all(row in self.rows for row in rows)

    def renew(self, needed: Rows, ranking: Rows) -> None:
        """Draws open rows afresh, and adds the needed ones. `ranking` starts with the fastest row."""
        if self.is_whole:
            return
        candidates = self._candidates
        drawn = self._random.integers(len(candidates), size=_SAMPLE)
        if candidates.open[drawn].sum() < _SAMPLE // 2:
            drawn = np.flatnonzero(candidates.open)
            drawn = self._random.choice(drawn, min(_SAMPLE, len(drawn)), replace=False)
        kept = self.rows[np.argpartition(-self.worth, _KEPT)[:_KEPT]] if len(self.rows) > _KEPT else self.rows
        drawn = np.concatenate([drawn, kept, candidates.vary(kept), *map(self._near, ranking[:_LEADERS].tolist())])
        rows = np.sort(np.append(drawn[candidates.open[drawn]], needed))
        # Several times quicker than np.unique, which hashes.
        self._hold(np.compress(np.append(True, rows[1:] != rows[:-1]), rows))

    def _near(self, row: int) -> Rows:
        if row not in self._neighbours:
            self._neighbours[row] = self._candidates.near(row)
        return self._neighbours[row]
