"""Chooses the rows that are worth scoring, so that a trial costs about the same in a space of any size."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lwstune.model.space import Space
from lwstune.search.features import Description, Features, Floats, Rows

_SAMPLE, _KEPT, _LEADERS, _NEIGHBOURS = 1024, 256, 3, 256


class Pool:
    """All rows of a small space. Of a large one: a sample, the last pool's best, and the neighbours of the leaders."""

    def __init__(self, space: Space, features: Features, random: np.random.Generator) -> None:
        self._space, self._features, self._random = space, features, random
        self._neighbours: dict[int, Rows] = {}
        self._salt = random.integers(2**63, size=len(space.params))
        self.is_whole = len(space) <= 2 * _SAMPLE
        self._hold(np.arange(len(space) if self.is_whole else 0))

    def _hold(self, rows: Rows) -> None:
        self.rows = rows
        self.description: Description = self._features.of(rows)
        self.variants = self.variants_of(rows)
        # What the last pick made of each row.
        self.worth: Floats = np.zeros(len(rows))

    def variants_of(self, rows: Rows) -> NDArray[np.int64]:
        """A hash of each row's parameters."""
        return np.asarray(self._space.codes[rows, 1:] @ self._salt)

    def holds(self, rows: list[int]) -> bool:
        return self.is_whole or all(row in self.rows for row in rows)

    def renew(self, is_open: NDArray[np.bool_], needed: Rows, ranking: Rows) -> None:
        """Draws open rows afresh, and adds the needed ones. `ranking` starts with the fastest row."""
        if self.is_whole:
            return
        drawn = self._random.integers(len(is_open), size=_SAMPLE)
        if is_open[drawn].sum() < _SAMPLE // 2:
            drawn = np.flatnonzero(is_open)
            drawn = self._random.choice(drawn, min(_SAMPLE, len(drawn)), replace=False)
        kept = self.rows[np.argpartition(-self.worth, _KEPT)[:_KEPT]] if len(self.rows) > _KEPT else self.rows
        drawn = np.concatenate([drawn, kept, *map(self._near, ranking[:_LEADERS].tolist())])
        rows = np.sort(np.append(drawn[is_open[drawn]], needed))
        # Several times quicker than np.unique, which hashes.
        self._hold(np.compress(np.append(True, rows[1:] != rows[:-1]), rows))

    def _near(self, row: int) -> Rows:
        """The rows that differ from this one in the fewest parameters."""
        if row not in self._neighbours:
            codes = self._space.codes
            differences = np.zeros(len(codes), np.min_scalar_type(codes.shape[1]))
            for column in codes.T:
                differences += column != column[row]
            reach = next(n for n in range(codes.shape[1] + 1) if np.count_nonzero(differences <= n) >= _NEIGHBOURS)
            close = self._random.permutation(np.flatnonzero(differences <= reach))
            self._neighbours[row] = close[np.argsort(differences[close], kind="stable")[:_NEIGHBOURS]]
        return self._neighbours[row]
