"""What the model sees of a config, and what is expected of it before anything is measured."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.local_sizes import usual_first
from lwstune.search.candidates import Rows
from lwstune.search.grid import Codes
from lwstune.search.space import Space
from lwstune.search.trial_params import step_of

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

# How far apart each kind of feature puts two configs, until measurements say otherwise.
_ORDER, _POWER_OF_TWO, _SMALLEST, _CATEGORY, _ALIGNED = 1.25, 0.4, 0.2, 0.8, 0.25
_GROUP_DOUBLING = 0.11
# How far a score may move, in standard deviations, with the work of a work-item.
_WORK_EFFECT = 0.8
# Expected handicaps, relative to each other.
_ODD_SIDE, _NARROW, _ALL_IDLE, _ALL_WASTED, _GROUP_MISFIT = 0.35, 0.5, 0.6, 0.8, 0.18
_EXTREME, _LITTLE_WORK = 0.16, 0.1
# For the logarithm of a problem's own estimate of a config's time; for a config without one; how far off it may be.
_ESTIMATED, _UNESTIMATED, _ESTIMATE_EFFECT = 1.0, 0.3, 1.0
# Most GPUs run at least 32 work-items in step, and fill up with groups of this range.
_LANES, _GOOD_GROUPS = 32, (64, 256)
_GROUP_LIMITS = (256, 512, 1024)
_MAX_CATEGORIES, _CODE_LENGTH = 16, 6
_MAX_AXES = 8
_MAX_SIDES = 16
_MAX_NUMBER = 1e30
_SAMPLE = 8192


@dataclass(frozen=True, eq=False)
class _Axis:
    """A parameter, or one element of a tuple: its number for each code of a column, NaN where it has none."""

    column: int
    numbers: Floats


class Description(NamedTuple):
    """Some configs, one in each column."""

    # Configs that are close in these behave alike.
    place: Singles
    # Each of these adds to the score in proportion, whatever the rest of the config is.
    effects: Singles
    # The score expected before any trial; lower is faster.
    expected: Floats

    def take(self, indices: Rows) -> Description:
        return Description(self.place[:, indices], self.effects[:, indices], self.expected[indices])


class Features:
    """Describes rows on demand from small tables, so memory does not grow with the space."""

    def __init__(self, space: Space, sample: Codes, device_kind: str, preferred_multiple: int) -> None:
        """`sample` holds some or all of the valid configs."""
        self._space = space
        self._is_gpu = device_kind != "cpu"
        self._lanes = preferred_multiple if preferred_multiple > 1 else _LANES if self._is_gpu else 1
        columns: list[Sequence[Any]] = [space.local_sizes, *space.params.values()]
        # The driver's own choice is a category, and otherwise counts as the most usual of the sizes.
        usual = next(iter(usual_first(filter(None, space.local_sizes))), None)
        numeric = [[size or usual for size in space.local_sizes], *columns[1:]]
        axes = [_Axis(column, numbers) for column, values in enumerate(numeric) for numbers in _numbers(values)]
        sizes = [axis for axis in axes if _are_sizes(axis.numbers)]
        if len(sample) > _SAMPLE:
            sample = sample[np.random.default_rng(0).integers(len(sample), size=_SAMPLE)]
        self._best_estimate = np.fmin.reduce(space.estimates_of(sample), initial=math.inf)
        # The axes of each work-group. A pipeline has one for each step.
        steps, groups = ["", *map(step_of, space.params)], defaultdict(list)
        for axis in sizes:
            if steps[axis.column] is not None:
                groups[steps[axis.column]].append(axis)
        self._groups = list(filter(None, groups.values() or [_guess_group(sizes, sample)]))
        grouped = [axis for group in self._groups for axis in group]
        # The other whole numbers tend to be vector widths, tiles and unroll counts, which multiply.
        self._work = [axis for axis in sizes if axis not in grouped and np.ptp(axis.numbers)]
        # With no known work-group, any size that is large enough may be one of its sides.
        sides = grouped or [axis for axis in sizes if axis.numbers.max() >= _GOOD_GROUPS[0]]

        tables = [(axis.column, _describe(axis.numbers)) for axis in axes]
        tables += [(column, _categories(values)) for column, values in enumerate(columns)]
        tables += [(axis.column, _ALIGNED * (axis.numbers[:, None] % self._lanes == 0)) for axis in sides]
        self._places = _centred(tables)

        self._handicaps = [(axis.column, _ODD_SIDE * ~_is_power_of_two(axis.numbers)) for axis in sides]
        self._handicaps += [(x.column, _NARROW * (x.numbers % self._lanes > 0)) for x, *_ in self._groups]
        self._handicaps += [(axis.column, _EXTREME * (2 * _position(axis.numbers) - 1) ** 2) for axis in self._work]
        self._shortfalls = [(axis.column, 0.5 - _position(axis.numbers)) for axis in self._work]

    def of(self, codes: Codes) -> Description:
        place: list[NDArray[Any]] = [table.take(codes[:, column], axis=1) for column, table in self._places]
        # More work for each work-item spreads its fixed costs and reuses its loads, until registers run out.
        shortfall = _total(self._shortfalls, codes)
        effects = [_WORK_EFFECT / math.sqrt(len(self._work) or 1) * shortfall]
        expected = _total(self._handicaps, codes) + _LITTLE_WORK * shortfall
        for group in self._groups:
            items = _product(group, codes)
            idle = 1 - items / (np.ceil(items / self._lanes) * self._lanes)
            doublings = np.log2(items)
            low, high = np.log2(_GOOD_GROUPS)
            place.append(_GROUP_DOUBLING * (doublings - (low + high) / 2))
            expected += _GROUP_MISFIT * np.maximum(low - doublings, self._is_gpu * np.maximum(doublings - high, 0))
            expected += _ALL_IDLE * idle
        if (waste := self._space.waste_of(codes)) is not None:
            wasted = 1 - 1 / np.maximum(waste, 1)
            place.append(wasted)
            expected += _ALL_WASTED * wasted
        if self._best_estimate < math.inf:
            # A problem that has read the code knows better than these rules of thumb.
            slower = np.log(self._space.estimates_of(codes) / self._best_estimate)
            expected = np.where(np.isnan(slower), expected + _UNESTIMATED, _ESTIMATED * slower)
            effects.append(_ESTIMATE_EFFECT * expected)
        # A space with nothing to choose has no features.
        return Description(
            np.vstack(place or [0 * expected], dtype=np.float32), np.vstack(effects, dtype=np.float32), expected
        )


def _total(tables: Sequence[tuple[int, NDArray[Any]]], codes: Codes) -> Floats:
    return sum((table[codes[:, column]] for column, table in tables), np.zeros(len(codes)))


def _number(value: Any) -> float:
    """NaN for whatever has no place on a scale, infinities included."""
    is_real = isinstance(value, int | float | np.integer | np.floating)
    return float(value) if is_real and -_MAX_NUMBER < value < _MAX_NUMBER else math.nan


def _numbers(values: Sequence[Any]) -> list[Floats]:
    tuples = [value if isinstance(value, tuple) else (value,) for value in values]
    count = min(max(map(len, tuples), default=0), _MAX_AXES)
    axes = [np.array([_number(each[at]) if at < len(each) else math.nan for each in tuples]) for at in range(count)]
    return [numbers for numbers in axes if not np.isnan(numbers).all()]


def _are_sizes(numbers: Floats) -> bool:
    return bool(((numbers >= 1) & (numbers == np.floor(numbers))).all())


def _is_power_of_two(numbers: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.frexp(numbers)[0] == 0.5)


def _position(numbers: Floats) -> Floats:
    """From 0 to 1: sizes by their logarithm, other numbers by rank."""
    scale = np.log(numbers) if _are_sizes(numbers) else np.unique(numbers, return_inverse=True)[1]
    return np.asarray((scale - scale.min()) / (np.ptp(scale) or 1))


def _describe(numbers: Floats) -> Floats:
    known = ~np.isnan(numbers)
    position = _position(numbers[known])
    parts: list[NDArray[Any]] = [_CATEGORY * position]
    if ((position > 0) & (position < 1)).any():
        parts = [_ORDER * position, _POWER_OF_TWO * _is_power_of_two(numbers[known]), _SMALLEST * (position == 0)]
    table = np.tile(np.mean(parts, axis=1), (len(numbers), 1))
    table[known] = np.column_stack(parts)
    return table


def _centred(tables: Sequence[tuple[int, Floats]]) -> list[tuple[int, Singles]]:
    """The features that vary, about their means, with one column for each code."""
    varying = [(column, table[:, np.ptp(table, axis=0) > 1e-9]) for column, table in tables if table.size]
    return [(column, np.ascontiguousarray((table - table.mean(axis=0)).T, np.float32)) for column, table in varying]


def _categories(values: Sequence[Any]) -> Floats:
    """One feature for each value that numbers do not describe, or a random code if there are many."""
    others = [
        code
        for code, value in enumerate(values)
        if any(math.isnan(_number(part)) for part in (value if isinstance(value, tuple) else (value,)))
    ]
    if len(others) > _MAX_CATEGORIES:
        marks = np.random.default_rng(0).normal(0, _CODE_LENGTH**-0.5, (len(others), _CODE_LENGTH))
    else:
        marks = np.eye(len(others))
    table = np.zeros((len(values), marks.shape[1]))
    table[others] = _CATEGORY / math.sqrt(2) * marks
    return table


def _product(axes: Sequence[_Axis], codes: Codes) -> Floats:
    return np.asarray(np.prod([axis.numbers[codes[:, axis.column]] for axis in axes], axis=0))


def _guess_group(sizes: Sequence[_Axis], codes: Codes) -> list[_Axis]:
    """The parameters of the work-group, known by a constraint that holds their product to a device's limit."""
    sizes = [axis for axis in sizes if 4 <= axis.numbers.max() <= max(_GROUP_LIMITS)][:_MAX_SIDES]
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
