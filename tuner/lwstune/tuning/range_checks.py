"""Checks a range's configs at the sizes that break kernels, and works out which sizes each may serve."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from lwstune.model.config import Config, Size
from lwstune.model.size_range import Coverage

_Label = TypeVar("_Label", bound=Hashable)

# A run of consecutive extents has every remainder of every number up to its length.
_SHORTEST_RUN, _LONGEST_RUN = 16, 256
_WIDEST_LOOK, _MOST_JOINT_REMAINDERS = 2048, 64
_CONFIRMATIONS, _FEWEST_CONFIRMING, _MOST_CLASSES = 4, 12, 256


class Tiling(NamedTuple):
    """The numbers by whose remainders a config's kernel may go wrong."""

    widths: Size  # elements for each work-item
    tiles: Size  # elements for each work-group
    params: frozenset[int]  # any of them may be a step along any axis
    sees_tiles: bool = True  # else only whether the last tile is full can matter to it

    def moduli(self, axis: int) -> list[int]:
        return sorted({1, self.widths[axis], self.tiles[axis], *self.params})

    def steps(self, axis: int) -> list[int]:
        """The moduli of which every remainder is checked."""
        return self.moduli(axis) if self.sees_tiles else sorted({1, self.widths[axis], *self.params})


# Says of each config whether it is right at a size. Those that cannot run there are left out.
Checker = Callable[[Size, Sequence[Config]], Mapping[Config, bool]]


def check_range(
    low: Size,
    high: Size,
    tilings: Mapping[Config, Tiling],
    known: Mapping[Size, Mapping[Config, bool]],
    check: Checker,
    runs: Callable[[Size, Config], bool],
) -> dict[Config, Coverage]:
    """Leaves out a config whose failures follow no remainder. `known` holds the verdicts so far."""
    chance, verdicts = random.Random(0), {size: dict(found) for size, found in known.items()}

    def check_all(sizes: Iterable[Size], configs: Sequence[Config]) -> None:
        for size in sizes:
            if missing := [config for config in configs if config not in verdicts.setdefault(size, {})]:
                verdicts[size] |= check(size, missing)

    def settle(config: Config) -> Coverage | None:
        # A config that cannot run at most sizes has so far met few remainders.
        met = [size for size, found in verdicts.items() if config in found]
        check_all(_other_remainders(met, low, high, tilings[config], lambda size: runs(size, config)), [config])
        for _ in range(_CONFIRMATIONS):
            right = {size: found[config] for size, found in verdicts.items() if config in found}
            if all(right.values()):
                return Coverage(low, (1,) * len(low), frozenset([(0,) * len(low)]))
            coverage = classify(right, low, tilings[config]).get(True)
            if coverage is None:
                return None
            # Few failures fit many explanations, so this one has to hold on sizes that it was not made from.
            sizes = _sizes_within(coverage, high, chance)
            check_all(sizes, [config])
            if all(verdicts[size].get(config, True) for size in sizes):
                return coverage
        return None

    if tilings:
        check_all(breaking_sizes(low, high, list(tilings.values()), chance), list(tilings))
    return {config: coverage for config in tilings if (coverage := settle(config))}


def breaking_sizes(low: Size, high: Size, tilings: Sequence[Tiling], chance: random.Random) -> list[Size]:
    """The corners, primes, whole tiles and their edges, and every remainder on each axis. Small ones cost least."""
    runs = []
    for axis, (first, last) in enumerate(zip(low, high, strict=True)):
        length = min(max(_SHORTEST_RUN, *(tiling.steps(axis)[-1] for tiling in tilings)), _LONGEST_RUN)
        run = list(range(first, min(first + length, last + 1)))
        chance.shuffle(run)
        runs.append(run)
    sizes = [tuple(run[n % len(run)] for run in runs) for n in range(max(map(len, runs)))]
    sizes += itertools.product(*zip(low, high, strict=True))
    sizes += [tuple(map(_first_prime, low, high)), tuple(map(_first_prime, high, low))]
    for widths, tiles, _, _ in tilings:
        if 1 < max(widths) < math.prod(widths) <= _MOST_JOINT_REMAINDERS:
            # The corner where leftovers of two axes meet has code of its own.
            axes = zip(low, high, widths, strict=True)
            sizes += itertools.product(*(range(first, min(first + width, last + 1)) for first, last, width in axes))
        whole = [-(-first // tile) * tile for first, tile in zip(low, tiles, strict=True)]
        for beyond in ([0] * len(low), [1] * len(low), widths, tiles, [n - 1 for n in tiles], [n // 2 for n in tiles]):
            sizes.append(tuple(min(start + step, last) for start, step, last in zip(whole, beyond, high, strict=True)))
    return list(dict.fromkeys(sizes))


def _other_remainders(
    met: Sequence[Size], low: Size, high: Size, tiling: Tiling, runs: Callable[[Size], bool]
) -> Iterator[Size]:
    """Sizes at which a config runs, with remainders that those it has met do not have."""
    base = min(met, key=math.prod)
    for axis, (first, last) in enumerate(zip(low, high, strict=True)):
        moduli = [modulus for modulus in tiling.steps(axis) if modulus <= _LONGEST_RUN]
        seen = {(modulus, size[axis] % modulus) for modulus in moduli for size in met}
        start = max(first, min(base[axis] - _WIDEST_LOOK // 2, last - _WIDEST_LOOK))
        for extent in range(start, min(start + _WIDEST_LOOK, last) + 1):
            remainders = {(modulus, extent % modulus) for modulus in moduli}
            if not remainders <= seen and runs(size := (*base[:axis], extent, *base[axis + 1 :])):
                seen |= remainders
                yield size


def classify(labels: Mapping[Size, _Label], low: Size, tiling: Tiling) -> dict[_Label, Coverage]:
    """The sizes that have each label, by the smallest moduli whose remainders settle it; nothing if none do.

    Sizes below one width or tile may be left out, since many kernels are right only from there.
    """
    choices = itertools.product(*(tiling.moduli(axis) for axis in range(len(low))))
    for moduli in sorted(choices, key=math.prod):
        for least in (low, tuple(map(max, low, tiling.widths)), tuple(map(max, low, tiling.tiles))):
            classes: dict[Size, _Label] = {}
            counted = ((size, label) for size, label in labels.items() if all(map(int.__ge__, size, least)))
            settled = all(
                classes.setdefault(tuple(map(int.__mod__, s, moduli)), label) == label for s, label in counted
            )
            if settled and 0 < len(classes) <= _MOST_CLASSES:
                return {
                    label: Coverage(least, moduli, frozenset(each for each in classes if classes[each] == label))
                    for label in classes.values()
                }
    return {}


def _sizes_within(coverage: Coverage, high: Size, chance: random.Random) -> list[Size]:
    """One or more for each remainder."""
    sizes = []
    for remainders in sorted(coverage.remainders) * -(-_FEWEST_CONFIRMING // len(coverage.remainders)):
        axes = zip(coverage.least, coverage.moduli, remainders, high, strict=True)
        extents = [range(least + (rest - least) % modulus, last + 1, modulus) for least, modulus, rest, last in axes]
        sizes.append(tuple(chance.choice(each[: max(_LONGEST_RUN // each.step, 4)]) for each in extents))
    return sizes


def _first_prime(start: int, end: int) -> int:
    """Going from `start` towards `end`; `start` if there is none."""
    step = 1 if end >= start else -1
    primes = (n for n in range(start, end + step, step) if n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1)))
    return next(primes, start)
