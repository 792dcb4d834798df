"""The valid configs that a search knows of, as numbered rows. Of a large space it knows few, and finds more."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.search.grid import Codes
from lwstune.search.space import Space
from lwstune.search.trial_params import Naming, Params, step_of

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Says which of some configs are to be left out.
Rule = Callable[[Codes], Mask]

_NEIGHBOURS, _VARIED, _WALKED, _DRAWN = 256, 128, 32, 2**14
# A sample with fewer configs than this is spread out by changing its configs, generation by generation.
_ENOUGH, _GENERATIONS = 512, 24
_FEWEST_OPEN = 16


class Candidates:
    """`open` marks the rows that may still be proposed."""

    def __init__(self, space: Space, random: np.random.Generator) -> None:
        self.space, self.naming, self._random = space, Naming(space), random
        self.is_complete = space.census.complete
        # The columns that decide what is built. A local size is given at launch.
        self.build_columns = [column for name, column in space.grid.column_of.items() if step_of(name) is None]
        self.exclusions: list[tuple[str, Rule]] = []
        self._rows: dict[int, int] = {}
        self._proposed: dict[tuple[Any, ...], int] = {}
        self._walk = space.walk()
        self._draws_help = not self.is_complete
        self.codes = space.census.rows if self.is_complete else space.census.rows[:0]
        self.open = np.ones(len(self.codes), np.bool_)
        if not self.is_complete:
            newest = self._add(space.census.rows)
            for _ in range(_GENERATIONS if 0 < len(newest) < _ENOUGH else 0):
                newest = np.append(newest, self.vary(newest[-_VARIED:]))

    def __len__(self) -> int:
        return len(self.codes)

    def any_open(self) -> bool:
        """As the known rows are used up it draws more, and in the end it walks through the space for the rest."""
        self._top_up()
        while not self.open.any() and not self.is_complete:
            found = list(itertools.islice(self._walk, _WALKED))
            self.is_complete = len(found) < _WALKED
            self._add(np.array(found, np.int32).reshape(-1, self.codes.shape[1]))
        return bool(self.open.any())

    def row_of(self, codes: Sequence[int] | None) -> int | None:
        """None if the config is not valid."""
        if codes is None:
            return None
        if not self.space.census.complete:
            return next(iter(self._add_valid(np.array([codes], np.int32)).tolist()), None)
        keys, rows = self._sorted_keys
        key = self.space.grid.keys(np.array(codes))
        at = keys.searchsorted(key)
        return int(rows[at]) if at < len(keys) and keys[at] == key else None

    def params_of(self, row: int) -> Params:
        params = self.naming.params(self.codes[row].tolist())
        self._proposed[tuple(params.values())] = row
        return params

    def row_with(self, params: Mapping[str, Any]) -> int | None:
        row = self._proposed.get(tuple(params[name] for name in self.naming.choices))
        return self.row_of(self.naming.codes(params)) if row is None else row

    def variants_of(self, rows: Rows | int) -> NDArray[np.int64]:
        """Rows with one number here share a build."""
        return self.space.grid.keys(self.codes[rows], self.build_columns)

    def exclude(self, rule: Rule, reason: str) -> None:
        """The rule also holds for the rows that are found later."""
        self.exclusions.append((reason, rule))
        self.open &= ~rule(self.codes)

    def near(self, row: int) -> Rows:
        """The rows that differ from this one in the fewest parameters."""
        centre = self.codes[row]
        if not self.is_complete:
            changes = [(column, code) for column, count in enumerate(self.space.grid.shape) for code in range(count)]
            columns, codes = self._random.permutation(changes)[:_NEIGHBOURS].T
            singles = np.tile(centre, (len(codes), 1))
            singles[np.arange(len(codes)), columns] = codes
            return self._add_valid(np.vstack([singles, self._varied(np.array([row]))]))
        differences = np.zeros(len(self), np.min_scalar_type(len(centre)))
        for column, code in zip(self.codes.T, centre, strict=True):
            differences += column != code
        wanted = min(_NEIGHBOURS, len(self))
        reach = next(n for n in range(len(centre) + 1) if np.count_nonzero(differences <= n) >= wanted)
        close = self._random.permutation(np.flatnonzero(differences <= reach))
        return close[np.argsort(differences[close], kind="stable")[:_NEIGHBOURS]]

    def vary(self, parents: Rows) -> Rows:
        """Finds valid configs that are a few changes from these. A complete table has them already."""
        return parents[:0] if self.is_complete or not len(parents) else self._add_valid(self._varied(parents))

    def _top_up(self) -> None:
        """Where valid configs lie far apart, changes find none, and only chance gives a sampler more to choose from."""
        if self._draws_help and np.count_nonzero(self.open) < _FEWEST_OPEN:
            known = len(self)
            self._add_valid(self.space.grid.draw(_DRAWN, self._random))
            self._draws_help = len(self) > known

    def _varied(self, parents: Rows) -> Codes:
        """Two changes at once, since a constraint often forbids each alone."""
        shape, random = np.array(self.space.grid.shape), self._random
        codes: Codes = self.codes[random.choice(parents, _VARIED)]
        for columns in random.choice(np.flatnonzero(shape > 1), (2, _VARIED)):
            moved = codes[np.arange(_VARIED), columns] + random.integers(1, shape[columns])
            codes[np.arange(_VARIED), columns] = moved % shape[columns]
        return codes

    def _add_valid(self, codes: Codes) -> Rows:
        return self._add(codes[self.space.allows(codes)])

    def _add(self, codes: Codes) -> Rows:
        keys = self.space.grid.keys(codes).tolist()
        rows = np.array([self._rows.setdefault(key, len(self._rows)) for key in keys], np.intp)
        if (is_new := rows >= len(self)).any():
            new = np.empty((len(self._rows) - len(self), codes.shape[1]), np.int32)
            new[rows[is_new] - len(self)] = codes[is_new]
            is_open = np.ones(len(new), np.bool_)
            for _, rule in self.exclusions:
                is_open &= ~rule(new)
            self.codes, self.open = np.vstack([self.codes, new]), np.append(self.open, is_open)
        return rows

    @cached_property
    def _sorted_keys(self) -> tuple[NDArray[np.int64], Rows]:
        keys = self.space.grid.keys(self.codes)
        order = np.argsort(keys)
        return keys[order], order
