"""Divides a range into boxes, each around one measured size, and ranks the configs in each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from lwstune.model.config import Size
from lwstune.model.size_range import MeasuredSize, Part


def parts_of(low: Size, high: Size, measured: Sequence[MeasuredSize]) -> tuple[Part, ...]:
    """Cuts at the widest gap between measured sizes, on a logarithmic scale, until those in each box agree."""
    rankings = {each.size: _ranking(each.size, measured) for each in measured}

    def cut(low: Size, high: Size, sizes: list[Size]) -> list[Part]:
        if len({rankings[size] for size in sizes}) == 1:
            return [Part(low, high, rankings[sizes[0]])]
        steps = [(axis, *pair) for axis in range(len(low)) for pair in pairwise(sorted(s[axis] for s in sizes))]
        axis, below, above = max(steps, key=lambda step: step[2] / step[1])
        last = math.isqrt(below * above)
        return [
            *cut(low, (*high[:axis], last, *high[axis + 1 :]), [size for size in sizes if size[axis] <= last]),
            *cut((*low[:axis], last + 1, *low[axis + 1 :]), high, [size for size in sizes if size[axis] > last]),
        ]

    return tuple(cut(low, high, list(rankings)))


def _ranking(size: Size, measured: Sequence[MeasuredSize]) -> tuple[int, ...]:
    """Gives the numbers of the configs that beat the default near this size, fastest first.

    A config that was not timed here, perhaps for this size's remainders, counts as at the nearest size where it was.
    """
    shares: dict[int, float] = {}
    for each in sorted(measured, key=lambda other: -math.dist(map(math.log2, other.size), map(math.log2, size))):
        shares |= {number: time / each.default_time_us for number, time in enumerate(each.times_us) if time}
    return tuple(sorted((number for number in shares if shares[number] < 1), key=shares.__getitem__))
