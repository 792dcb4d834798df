"""What the model sees of a config, and what is expected of it before anything is measured."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.space import Space

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

# How far apart each kind of feature puts two configs, until measurements say otherwise.
ORDER, POWER_OF_TWO, SMALLEST, CATEGORY, GROUP, IDLE = 1.0, 0.4, 0.3, 0.5, 1.0, 0.5
# Expected handicaps, in standard deviations of the score.
ODD_VALUE, IDLE_LANES, SMALL_GROUP, LARGE_GROUP = 0.3, 2.0, 0.3, 0.1
# Most GPUs run at least 32 work-items in step, and fill up with groups of this range.
_LANES, _GOOD_GROUPS = 32, (64, 256)
_GROUP_LIMITS = (256, 512, 1024)
_MAX_CATEGORIES = 16
_MAX_AXES = 8
_SAMPLE = 8192


class _Axis(NamedTuple):
    """A parameter, or one element of a tuple: its number for each code of a column, NaN where it has none."""

    column: int
    numbers: Floats

    def is_size(self) -> bool:
        return bool(((self.numbers >= 1) & (self.numbers == np.floor(self.numbers))).all())


class Features:
    """Describes rows on demand from small tables, so memory does not grow with the space."""

    def __init__(self, space: Space, device_kind: str, preferred_multiple: int) -> None:
        self._space = space
        self._is_gpu = device_kind != "cpu"
        self._lanes = preferred_multiple if preferred_multiple > 1 else _LANES if self._is_gpu else 1
        columns: list[Sequence[Any]] = [space.local_sizes, *space.params.values()]
        axes = [_Axis(column, numbers) for column, values in enumerate(columns) for numbers in _numbers(values)]
        self._tables = [(axis.column, _describe(axis)) for axis in axes]
        self._tables += [(column, _categories(values)) for column, values in enumerate(columns)]
        self._tables = [(column, table) for column, table in self._tables if table.size]
        sizes = [axis for axis in axes if axis.is_size()]
        self._odd = [(axis.column, ODD_VALUE * ~_is_power_of_two(axis.numbers)) for axis in sizes]
        self._group = [axis for axis in sizes if axis.column == 0] or _guess_group(sizes, space)

    def of(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's features, and its expected score; lower is faster."""
        codes = self._space.codes[rows]
        parts = [np.zeros((len(rows), 1)), *(table[codes[:, column]] for column, table in self._tables)]
        expected = np.zeros(len(rows))
        for column, handicap in self._odd:
            expected += handicap[codes[:, column]]
        busy = np.ones(len(rows))
        if self._group:
            items = _product(self._group, codes)
            busy = items / (np.ceil(items / self._lanes) * self._lanes)
            doublings = np.log2(items)
            parts.append(GROUP / 6 * (doublings[:, None] - 7))
            low, high = np.log2(_GOOD_GROUPS)
            expected += SMALL_GROUP * np.maximum(low - doublings, 0)
            expected += LARGE_GROUP * self._is_gpu * np.maximum(doublings - high, 0)
        if self._space.waste is not None:
            busy = busy / np.maximum(self._space.waste[rows], 1)
        parts.append(IDLE * (1 - busy[:, None]))
        return np.hstack(parts), expected + IDLE_LANES * (1 - busy)


def _number(value: Any) -> float:
    return (
        float(value) if isinstance(value, Real) and -1e100 < float(min(max(value, -1e101), 1e101)) < 1e100 else math.nan
    )  # type: ignore[call-overload]


def _numbers(values: Sequence[Any]) -> list[Floats]:
    tuples = [value if isinstance(value, tuple) else (value,) for value in values]
    count = min(max(map(len, tuples), default=0), _MAX_AXES)
    axes = [np.array([_number(each[at]) if at < len(each) else math.nan for each in tuples]) for at in range(count)]
    return [numbers for numbers in axes if not np.isnan(numbers).all()]


def _is_power_of_two(numbers: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.frexp(numbers)[0] == 0.5)


def _describe(axis: _Axis) -> Floats:
    known = ~np.isnan(axis.numbers)
    levels, rank = np.unique(axis.numbers[known], return_inverse=True)
    if len(levels) == 2:
        parts = [CATEGORY * rank]
    else:
        position = rank / max(len(levels) - 1, 1)
        if levels[0] > 0 and len(levels) > 1:
            position = np.log(levels / levels[0])[rank] / np.log(levels[-1] / levels[0])
        parts = [ORDER * position, POWER_OF_TWO * _is_power_of_two(levels)[rank], SMALLEST * (rank == 0)]
    table = np.zeros((len(known), len(parts)))
    table[known] = np.column_stack(parts) - np.mean(parts, axis=1)
    return table[:, np.ptp(table, axis=0) > 0]


def _categories(values: Sequence[Any]) -> Floats:
    """One feature for each value that numbers do not describe, or a random code if there are many."""
    others = [
        code
        for code, value in enumerate(values)
        if any(math.isnan(_number(part)) for part in (value if isinstance(value, tuple) else (value,)))
    ]
    table = np.zeros((len(values), min(len(others), _MAX_CATEGORIES) * (len(values) > 1)))
    if len(others) > _MAX_CATEGORIES:
        table[others] = np.random.default_rng(0).normal(0, _MAX_CATEGORIES**-0.5, (len(others), _MAX_CATEGORIES))
    elif table.size:
        table[others] = np.eye(len(others))
    return CATEGORY / math.sqrt(2) * table


def _product(axes: Sequence[_Axis], codes: NDArray[np.int32]) -> Floats:
    return np.asarray(np.prod([axis.numbers[codes[:, axis.column]] for axis in axes], axis=0))


def _guess_group(sizes: Sequence[_Axis], space: Space) -> list[_Axis]:
    """The parameters of the work-group, known by a constraint that holds their product to a device's limit."""
    sizes = [axis for axis in sizes if 4 <= axis.numbers.max() <= max(_GROUP_LIMITS)][:16]
    codes = (
        space.codes[np.random.default_rng(0).integers(len(space), size=_SAMPLE)]
        if len(space) > _SAMPLE
        else space.codes
    )
    taken = [_product([axis], codes) for axis in sizes]
    largest: dict[tuple[int, ...], float] = {}
    best: tuple[float, tuple[int, ...]] = (1.0, ())
    for count in (1, 2, 3):
        for chosen in itertools.combinations(range(len(sizes)), count):
            largest[chosen] = limit = np.max(math.prod(taken[at] for at in chosen), initial=1)
            if count > 1 and limit in _GROUP_LIMITS:
                unbound = min(largest[at,] * largest[tuple(rest for rest in chosen if rest != at)] for at in chosen)
                if unbound > limit:
                    best = max(best, (math.prod(largest[at,] for at in chosen) / limit, chosen))
    return [sizes[at] for at in best[1]]
