"""Turns a proposal that cannot be tried into the most similar one that can."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lwstune.search.candidates import Candidates
from lwstune.search.space import in_order

# A parameter that a sampler has never varied may have been fixed by its user, so changing it is the last resort.
_FIXED_WEIGHT = 100


class Repair:
    def __init__(self, candidates: Candidates, random: np.random.Generator) -> None:
        self._candidates, self._random = candidates, random
        naming = candidates.naming
        self._places = {name: _places(choices) for name, choices in naming.choices.items()}
        self._proposed: dict[str, set[Any]] = {name: set() for name in naming.choices}
        # For each parameter: its column, and its place for each code of that column.
        self._tables = {}
        for name, places in self._places.items():
            column, values = naming.column_of(name)
            self._tables[name] = column, np.array([places[value] for value in values])

    def note(self, params: Mapping[str, Any]) -> None:
        for name, values in self._proposed.items():
            values.add(params[name])

    def nearest_open(self, params: Mapping[str, Any]) -> int:
        candidates = self._candidates
        row = self._nearest_known(params)
        if not candidates.is_complete:
            candidates.near(row)
            row = self._nearest_known(params)
        return row

    def _nearest_known(self, params: Mapping[str, Any]) -> int:
        rows = np.flatnonzero(self._candidates.open)
        distances = 1e-6 * self._random.random(len(rows))
        for name, (column, places) in self._tables.items():
            if (wanted := self._places[name].get(params[name])) is not None:
                weight = _FIXED_WEIGHT if len(self._proposed[name]) == 1 else 1
                distances += (weight * np.abs(places - wanted))[self._candidates.codes[rows, column]]
        return int(rows[distances.argmin()])


def _places(choices: list[Any]) -> dict[Any, float]:
    """From 0 to 1."""
    return {value: rank / max(len(choices) - 1, 1) for rank, value in enumerate(in_order(choices))}
