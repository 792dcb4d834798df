"""Turns the `data_range` of `tune` into the bounds of each region's values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

from lwstune.model.data import Binding, Data
from lwstune.problems.declarations import is_list, require

Bounds = tuple[float, float]
DataRange = Bounds | Mapping[int, Bounds]


def ranges_of(given: DataRange | None, bindings: Sequence[Binding]) -> dict[int, Bounds]:
    """The bounds for each argument's number. One pair holds for all arrays."""
    if given is None:
        return {}
    arrays = [number for number, binding in enumerate(bindings) if binding.nbytes]
    ranges = given if isinstance(given, Mapping) else dict.fromkeys(arrays, given)
    for number, pair in ranges.items():
        require(number in arrays, "a key of data_range", number, f"one of the arrays {arrays}, counting from 0")
        is_pair = is_list(pair) and len(pair) == 2 and all(isinstance(each, Real) for each in pair)
        remedy = "(lowest, highest), as in (0, math.inf), or a dict of such pairs by argument number"
        require(is_pair and pair[0] <= pair[1], "data_range", given, remedy)
    return {int(number): (float(low), float(high)) for number, (low, high) in sorted(ranges.items())}


def within(data: Data, ranges: Mapping[int, Bounds]) -> Data:
    """The data, with each region bounded by the ranges of all the arguments that lie in it."""
    regions = list(data.regions)
    for number, (low, high) in ranges.items():
        region = regions[index := data.bindings[number].region]
        regions[index] = replace(region, bounds=(max(low, region.bounds[0]), min(high, region.bounds[1])))
    return replace(data, regions=tuple(regions))
