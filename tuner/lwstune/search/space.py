"""The configs that a search may choose from. A large space is sampled, and never enumerated."""

from __future__ import annotations

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value
from lwstune.search.constraints import Constraint
from lwstune.search.grid import Codes, Grid, Memo, Walk

# Sizes before constraints: of a space that is enumerated, and of one that is walked to its end to find a valid config.
_ENUMERATED, _WALKED = 2**15, 2**18
# A larger space is drawn from, a batch at a time, until this many valid configs are found.
_ENOUGH, _BATCH, _MOST_DRAWS = 512, 2**12, 2**14
_QUICK_STEPS, _FINGERPRINTED = 5000, 512
# A walk that meets this many refusals in a row is taken to have found all that it can.
_HOPELESS_STEPS = 2**20


class Census(NamedTuple):
    """If it is not `complete`, `rows` are a sample of the valid configs and the counts are estimates."""

    rows: Codes
    complete: bool
    valid: int
    excluded: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Space:
    """Each local size with each combination of values, where the constraints hold. They are checked in order."""

    local_sizes: Sequence[Size | None]
    params: Mapping[str, Sequence[Value]]
    constraints: Sequence[Constraint] = ()
    # Work-items launched over work-items needed, for a valid config, where the problem knows it.
    waste: Callable[[Config], float] | None = None
    # A space that was given as a list has these configs and no constraints. Its author may say what was left out.
    listed: Codes | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    # A guess at a valid config's time, in any one unit, where the problem knows its code. NaN stands for no guess.
    estimate: Callable[[Config], float] | None = None

    @classmethod
    def of(
        cls,
        configs: Iterable[Config],
        waste: Callable[[Config], float] | None = None,
        excluded: Mapping[str, int] | None = None,
        estimate: Callable[[Config], float] | None = None,
    ) -> Space:
        """The space of these configs, which all have the same parameter names."""
        unique = list(dict.fromkeys(configs))
        sizes = sorted({config.local_size for config in unique}, key=lambda size: size or ())
        params = {name: in_order(config[name] for config in unique) for each in unique[:1] for name in each.params}
        grid = Grid(sizes, params)
        rows = np.array(list(map(grid.codes, unique)), np.int32).reshape(-1, len(grid.shape))
        return cls(sizes, params, (), waste, rows, excluded or {}, estimate)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.local_sizes, self.params)

    @property
    def size(self) -> int:
        """The count of configs before constraints."""
        return self.grid.size if self.listed is None else len(self.listed)

    def __iter__(self) -> Iterator[Config]:
        return map(self.grid.config, self.walk())

    def __contains__(self, config: Config) -> bool:
        codes = self.grid.codes(config)
        if codes is None or self.listed is None:
            return codes is not None and self.refusal(config) is None
        return bool((self.listed == codes).all(axis=1).any())

    def walk(self) -> Iterator[list[int]]:
        """The codes of the valid configs. Those with the same parameters come together."""
        if self.listed is not None:
            yield from self.listed[np.lexsort(np.roll(self.listed, -1, axis=1).T[::-1])].tolist()
            return
        refusals = 0
        for codes in Walk(self.grid, self.constraints):
            refusals = 0 if codes else refusals + 1
            if codes:
                yield codes
            elif refusals > _HOPELESS_STEPS:
                return

    def refusal(self, config: Config) -> str | None:
        """The reason of the first constraint that the config breaks."""
        return next((each.reason for each in self.constraints if not each.holds(config)), None)

    def first(self, subject: str = "the kernel") -> Config:
        """The first valid config in the order of the values, or any valid one if that takes too long to find."""
        if self.listed is not None and len(self.listed):
            return self.grid.config(self.listed[0].tolist())
        walk = Walk(self.grid, self.constraints)
        steps = None if self.size <= _WALKED else _QUICK_STEPS
        if codes := next(filter(None, itertools.islice(walk, steps)), None):
            return self.grid.config(codes)
        if not walk.ended and (rows := self._drawn.rows[:1].tolist() or self._near_the_end()):
            return self.grid.config(rows[0])
        reasons = ", or ".join([*walk.reasons, *self.left_out]) or "there is no local size or no value to choose"
        if walk.ended:
            raise InputError(f"no config of {subject} is allowed: for every one, {reasons}")
        tried = 2 * _QUICK_STEPS + _MOST_DRAWS
        raise InputError(
            f"no config of {subject} was found that is allowed: for each of the {tried:,} tried, "
            f"{reasons}. If there is one, list its values first, or split `where` into a list of small conditions"
        )

    def obstacle(self) -> str:
        """Why a quick look finds no valid config; empty if it finds one."""
        walk = Walk(self.grid, self.constraints)
        return "" if any(itertools.islice(walk, _QUICK_STEPS)) else ", or ".join(walk.reasons)

    def variants(self, limit: int) -> list[Config] | None:
        """One valid config for each combination of parameters; None if there are more than `limit`, or may be."""
        if self.listed is not None:
            rows = self.listed[np.sort(np.unique(self.grid.keys(self.listed, slice(1, None)), return_index=True)[1])]
            return list(map(self.grid.config, rows.tolist())) if len(rows) <= limit else None
        walk = Walk(self.grid, self.constraints, one_local_size=True)
        found = list(itertools.islice(filter(None, itertools.islice(walk, _QUICK_STEPS)), limit + 1))
        return list(map(self.grid.config, found)) if walk.ended else None

    def digest(self) -> str:
        """Of the values, the text or code of the constraints, and their verdicts on a fixed sample."""
        if self.listed is not None:
            verdicts = self.listed.tobytes()
        elif self.size <= _FINGERPRINTED:
            verdicts = self.allows(self.grid.every()).tobytes()
        else:
            verdicts = self.allows(self.grid.draw(_FINGERPRINTED, np.random.default_rng(0))).tobytes()
        values = list(self.local_sizes), {name: list(values) for name, values in self.params.items()}
        fingerprints = "".join(each.fingerprint for each in self.constraints)
        return hashlib.sha256(f"{values!r}{fingerprints}".encode() + verdicts).hexdigest()[:20]

    def allows(self, codes: Codes) -> NDArray[np.bool_]:
        return np.asarray(self._broken(codes) < 0)

    def waste_of(self, codes: Codes) -> NDArray[np.float64] | None:
        return self._waste(codes) if self._waste else None

    def estimates_of(self, codes: Codes) -> NDArray[np.float64]:
        return self._estimates(codes) if self._estimates else np.full(len(codes), np.nan)

    @cached_property
    def census(self) -> Census:
        if self.listed is not None:
            return Census(self.listed, True, len(self.listed), self.left_out)
        if self.size <= _ENUMERATED:
            return self._counted(self.grid.every(), complete=True)
        if len((drawn := self._drawn).rows):
            return drawn
        found = list(filter(None, itertools.islice(Walk(self.grid, self.constraints), _QUICK_STEPS)))
        found += self._near_the_end()
        rows = np.array(found or list(itertools.islice(self.walk(), 1)), np.int32).reshape(-1, len(self.grid.shape))
        return drawn._replace(rows=rows, valid=len(rows))

    @cached_property
    def _drawn(self) -> Census:
        codes = self.grid.draw(_MOST_DRAWS, np.random.default_rng(0))
        for count in range(_BATCH, _MOST_DRAWS + 1, _BATCH):
            if len((census := self._counted(codes[:count], complete=False)).rows) >= _ENOUGH:
                break
        return census

    def _near_the_end(self) -> list[list[int]]:
        """What a short walk back from the last values finds. A lower bound leaves valid configs only there."""
        grid = Grid(self.local_sizes[::-1], {name: values[::-1] for name, values in self.params.items()})
        found = filter(None, itertools.islice(Walk(grid, self.constraints), _QUICK_STEPS))
        return [[count - 1 - code for count, code in zip(grid.shape, codes, strict=True)] for codes in found]

    def _counted(self, codes: Codes, *, complete: bool) -> Census:
        broken, excluded = self._broken(codes), Counter[str]()
        valid, *counts = np.bincount(broken + 1, minlength=len(self.constraints) + 1).tolist()
        for constraint, count in zip(self.constraints, counts, strict=True):
            excluded[constraint.reason] += count * self.size // max(len(codes), 1)
        return Census(codes[broken < 0], complete, valid * self.size // max(len(codes), 1), dict(+excluded))

    def _broken(self, codes: Codes) -> NDArray[np.intp]:
        """The index of the first constraint that each config breaks, or -1."""
        broken, alive = np.full(len(codes), -1), np.arange(len(codes))
        for index, holds in enumerate(self._checks):
            kept = holds(codes[alive])
            broken[alive[~kept]], alive = index, alive[kept]
        return broken

    @cached_property
    def _checks(self) -> list[Memo]:
        return [Memo(self.grid, each.holds, bool) for each in self.constraints]

    @cached_property
    def _waste(self) -> Memo | None:
        return Memo(self.grid, self.waste, float) if self.waste else None

    @cached_property
    def _estimates(self) -> Memo | None:
        return Memo(self.grid, self.estimate, float) if self.estimate else None


def in_order(values: Iterable[Any]) -> list[Any]:
    """The distinct values: numbers by size, and then the others by their text."""
    return sorted(set(values), key=lambda each: (0, each, "") if isinstance(each, int | float) else (1, 0, str(each)))
