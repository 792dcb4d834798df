"""Chooses the sizes at which a range is measured, and the few configs that together serve it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from lwstune.model.config import Config, Size

# A config that loses less than this to another is as good.
_CLOSE = 1.03
# Added to every time, so that the noise in the shortest launches asks for no further size or config.
_OVERHEAD_US = 3.0
_MOST_CONFIGS = 6
# Between sizes with different winners, a new size is searched a few times, and after that only timed.
_FURTHER_SEARCHES, _FURTHER_SIZES = 2, 7
_MOST_WANTED_SEARCHES = 16
_WORTH_A_SEARCH = 1.15
_NEAREST_OCTAVES = 0.5
_MUCH_DIVISIBLE = (3840, 768, 192, 64, 48, 16, 12, 8, 4, 2, 1)


class Timings(NamedTuple):
    default_us: float
    times_us: Mapping[Config, float]  # of the configs that can run at this size and are right there

    def best_us(self, configs: Sequence[Config] | None = None) -> float:
        chosen = self.times_us if configs is None else configs
        return _OVERHEAD_US + min([self.default_us, *(self.times_us.get(config, math.inf) for config in chosen)])


def search_range(
    low: Size,
    high: Size,
    search: Callable[[Size], Sequence[Config]],
    time: Callable[[Size, Sequence[Config]], Timings],
    has_time: Callable[[], bool],
    suits: Callable[[Size], bool],
    likes_round_sizes: bool,
    met_failures: Callable[[], bool],
    wanted: Sequence[Size] = (),
) -> tuple[list[Config], dict[Size, Timings]]:
    """Gives the winners that `search` found, and their times. Those at the `wanted` sizes are timed for certain."""
    near = (_suitable(size, low, high, suits) for size in first_sizes(low, high, likes_round_sizes))
    searched = _while_time_lasts(list(dict.fromkeys([*_spread(wanted), *filter(None, near)])), has_time)
    winners = {size: search(size) for size in searched}
    # A config that is wrong at odd sizes may be the fastest at the others.
    divisible = tuple(map(_most_divisible, low, high))
    if met_failures() and has_time() and divisible not in winners and suits(divisible):
        winners[divisible] = search(divisible)
    configs = list(dict.fromkeys(itertools.chain(*winners.values())))
    measured = {size: time(size, configs) for size in dict.fromkeys([*winners, *wanted])}
    if (least := _suitable(low, low, high, suits)) and least not in measured and has_time():
        measured[least] = time(least, configs)
    tried, searches = set(measured), 0
    for _ in range(_FURTHER_SIZES):
        loss, size, ends = max(_gaps(measured, tried), default=(0, (), ()))
        if not (size and has_time()):
            break
        tried.add(size)
        size = _rounder(size, low, high) if likes_round_sizes else size
        if (size := _suitable(size, low, high, suits)) in measured or not size:
            continue
        stale = [size]
        if loss > _WORTH_A_SEARCH and searches < _FURTHER_SEARCHES:
            searches += 1
            if new := [config for config in search(size) if config not in configs]:
                configs += new
                stale += ends
        measured |= {each: time(each, configs) for each in stale}
    return configs, measured


def first_sizes(low: Size, high: Size, round_too: bool = False) -> list[Size]:
    """Gives the middles, the top, and each axis at its shortest. Most sizes are not round, and so some are odd."""

    def odd(size: Size) -> Size:
        return tuple(
            n if n % 2 or a == b else n + 1 if n < b else n - 1 for n, a, b in zip(size, low, high, strict=True)
        )

    middle = tuple((a + b) // 2 for a, b in zip(low, high, strict=True))
    thin = [(*middle[:axis], low[axis], *middle[axis + 1 :]) for axis in range(len(low))]
    # A kernel without a bounds check has its choice of configs only where many numbers divide the size.
    roundest = tuple(map(_roundest, middle, high))
    others = [_rounder(size, low, high) if round_too else odd(size) for size in (_between(low, high), *thin)]
    return list(dict.fromkeys([odd(middle), *others, *([roundest] if round_too else []), odd(high)]))


def _rounder(size: Size, low: Size, high: Size) -> Size:
    """Gives the roundest size nearby. A config that can run at an odd size can run there too, and so can others."""
    return tuple(_roundest(max(n - n // 8, a), min(n + n // 8, b)) for n, a, b in zip(size, low, high, strict=True))


def _spread(sizes: Sequence[Size]) -> list[Size]:
    """Gives as many as are worth a search each, from the largest to the smallest."""
    ordered = sorted(sizes, key=math.prod, reverse=True)
    return ordered[:: -(-len(ordered) // _MOST_WANTED_SEARCHES) or 1]


def _suitable(size: Size, low: Size, high: Size, suits: Callable[[Size], bool]) -> Size:
    """The size, or a rounder one near it; empty if there is none."""
    for step in (2**power for power in range(max(high).bit_length())):
        for way in (0, step - 1):
            near = tuple(n if a == b else (n + way) // step * step for n, a, b in zip(size, low, high, strict=True))
            if all(a <= n <= b for n, a, b in zip(near, low, high, strict=True)) and suits(near):
                return near
    return ()


def _most_divisible(low: int, high: int) -> int:
    return next(n for divisor in _MUCH_DIVISIBLE if (n := high // divisor * divisor) >= low)


def _roundest(low: int, high: int) -> int:
    return next(n for shift in range(high.bit_length(), -1, -1) if (n := high >> shift << shift) >= low)


def _between(a: Size, b: Size) -> Size:
    return tuple(min(round(math.sqrt(m * n)) | 1, max(m, n)) for m, n in zip(a, b, strict=True))


def _while_time_lasts(sizes: Sequence[Size], has_time: Callable[[], bool]) -> itertools.chain[Size]:
    return itertools.chain(sizes[:1], itertools.takewhile(lambda _: has_time(), sizes[1:]))


def _gaps(measured: Mapping[Size, Timings], tried: set[Size]) -> list[tuple[float, Size, tuple[Size, ...]]]:
    """For adjacent sizes whose winners differ: what the other's winner would lose, the size between, and the two."""
    places = {size: tuple(map(math.log2, size)) for size in measured}
    gaps: list[tuple[float, Size, tuple[Size, ...]]] = []
    for a, b in itertools.combinations(measured, 2):
        size, distance = _between(a, b), math.dist(places[a], places[b])
        centre = tuple(map(math.log2, size))
        adjacent = min(measured, key=lambda other: math.dist(places[other], centre)) in (a, b)
        loss = max(_loss(measured[a], measured[b]), _loss(measured[b], measured[a]))
        if adjacent and size not in tried and distance > _NEAREST_OCTAVES and loss > _CLOSE:
            # A short gap holds few sizes, so it counts for less.
            gaps.append((loss ** min(distance / 2, 1), size, (a, b)))
    return gaps


def _loss(here: Timings, there: Timings) -> float:
    """What it costs here to run the fastest config of another size."""
    ranked = sorted(there.times_us.keys() & here.times_us.keys(), key=there.times_us.__getitem__)
    borrowed = here.times_us[ranked[0]] if ranked and there.times_us[ranked[0]] < there.default_us else here.default_us
    return (_OVERHEAD_US + borrowed) / here.best_us()


def fewest(configs: Sequence[Config], timings: Sequence[Timings], more: int = 0) -> list[Config]:
    """The fewest configs that serve all sizes about as well, since each costs a build in every process."""
    kept: list[Config] = []
    while len(kept) < _MOST_CONFIGS + more and any(t.best_us(kept) > _CLOSE * t.best_us(configs) for t in timings):
        kept.append(min(configs, key=lambda c: fmean(math.log(each.best_us([*kept, c])) for each in timings)))
    return kept
