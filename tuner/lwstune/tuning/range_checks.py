"""Checks a range's configs at the sizes that break kernels, and works out which sizes each may serve."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import add
from typing import NamedTuple, TypeVar

from lwstune.model.config import Config, Size
from lwstune.model.launch import round_up
from lwstune.model.size_range import Coverage

_Label = TypeVar("_Label", bound=Hashable)

# A run of consecutive extents has every remainder of every number up to its length.
_SHORTEST_RUN, _LONGEST_RUN = 16, 256
_WIDEST_LOOK, _MOST_JOINT_REMAINDERS, _RANDOM_SIZES = 2048, 64, 12
_MOST_LANDMARKS, _MOST_COMBINED = 16, 24
_CONFIRMATIONS, _FEWEST_CONFIRMING, _MOST_CLASSES = 4, 12, 256


class Tiling(NamedTuple):
    """The numbers by whose remainders a config's kernel may go wrong."""

    widths: Size  # elements for each work-item
    tiles: Size  # elements for each work-group
    params: frozenset[int]  # and literals; any of them may be a step along any axis
    sees_tiles: bool = True  # else only whether the last tile is full can matter to it
    landmarks: frozenset[int] = frozenset()  # larger numbers that its code compares with or divides by

    def moduli(self, axis: int) -> list[int]:
        return sorted({1, self.widths[axis], self.tiles[axis], *self.params})

    def steps(self, axis: int) -> list[int]:
        """The moduli of which every remainder is checked."""
        return self.moduli(axis) if self.sees_tiles else sorted({1, self.widths[axis], *self.params})


# Says of each config whether it is right at a size. Those that cannot run there are left out. The flag asks for
# further inputs too, which cost several times as much as the caller's own.
Checker = Callable[[Size, Sequence[Config], bool], Mapping[Config, bool]]


def check_range(
    low: Size,
    high: Size,
    tilings: Mapping[Config, Tiling],
    timed: Mapping[Size, Mapping[Config, bool]],
    check: Checker,
    runs: Callable[[Size, Config], bool],
) -> dict[Config, Coverage]:
    """Leaves out a config whose failures follow no remainder. `timed` holds the verdicts so far, on one input each."""
    chance, configs = random.Random(0), list(tilings)
    verdicts = {config: {size: found[config] for size, found in timed.items() if config in found} for config in configs}
    thorough: set[tuple[Size, Config]] = set()

    def check_all(sizes: Iterable[Size], configs: Sequence[Config], *, thoroughly: bool) -> None:
        for size in sizes:
            unsure = [each for each in configs if verdicts[each].get(size, True) and (size, each) not in thorough]
            if missing := [each for each in unsure if thoroughly or size not in verdicts[each]]:
                for config, is_right in check(size, missing, thoroughly).items():
                    verdicts[config][size] = is_right
                    thorough.update([(size, config)] if thoroughly else [])

    def settle(config: Config) -> Coverage | None:
        right = verdicts[config]
        # A config that cannot run at most sizes has so far met few remainders.
        further = _other_remainders(list(right), low, high, tilings[config], lambda size: runs(size, config))
        check_all(further, [config], thoroughly=True)
        if all(right.values()):
            return Coverage.whole(low)
        # Its fault may be one that the caller's data hides at other sizes. And two periods can agree for nearly as
        # long as both together.
        for size in (*right, *_sweep(low, high, [tilings[config]], chance, periods=2)):
            check_all([size], [config], thoroughly=True)
            certain = {each: is_right for each, is_right in right.items() if not is_right or (each, config) in thorough}
            if not classify(certain, low, tilings[config]):
                return None  # no further verdict can mend that
        for _ in range(_CONFIRMATIONS):
            if (coverage := classify(right, low, tilings[config]).get(True)) is None:
                break
            # Few failures fit many explanations, so this one has to hold on sizes that it was not made from.
            sizes = _sizes_within(coverage, high, chance)
            if coverage.least != low:
                # The sweep so far lay among the small sizes that are now left out.
                above = _sweep(coverage.least, high, [tilings[config]], chance, periods=2)
                sizes += filter(coverage.__contains__, above)
            check_all(sizes, [config], thoroughly=True)
            if all(right.get(size, True) for size in sizes):
                return coverage
        return None

    check_all(_edges(low, high, list(tilings.values())), configs, thoroughly=True)
    special = _special_sizes(low, high, {number for each in tilings.values() for number in each.landmarks})
    check_all(special[:1], configs, thoroughly=True)
    check_all(special, configs, thoroughly=False)
    check_all(_sweep(low, high, list(tilings.values()), chance), configs, thoroughly=False)
    return {config: coverage for config in configs if (coverage := settle(config))}


def _edges(low: Size, high: Size, tilings: Sequence[Tiling]) -> list[Size]:
    """The ends, a prime, each remainder of the widths, and tiles that are full, just begun and all but full."""
    sizes = [low, high, tuple(map(_first_prime, low, high))]
    for step in range(min(max(max(tiling.widths) for tiling in tilings), _SHORTEST_RUN)):
        sizes.append(tuple(min(first + step, last) for first, last in zip(low, high, strict=True)))
    # Tiles are mostly powers of two, so that the edges of the largest are those of all.
    common = tuple(math.lcm(*extents) for extents in zip(*(tiling.tiles for tiling in tilings), strict=True))
    for tiles in [common] if all(map(int.__lt__, round_up(low, common), high)) else [each.tiles for each in tilings]:
        sizes += _beyond_whole(low, high, tiles, [(0,) * len(low), (1,) * len(low), tuple(n - 1 for n in tiles)])
    return list(dict.fromkeys(sizes))


def _special_sizes(low: Size, high: Size, landmarks: Collection[int]) -> list[Size]:
    """Sizes for which a kernel may have a path of its own: powers of two, squares, and numbers that its code names."""
    spans = [range(first, last + 1) for first, last in zip(low, high, strict=True)]
    powers = [[n for n in (2**k for k in range(span.stop.bit_length())) if n in span] or [span[0]] for span in spans]
    smallest, sizes = tuple(each[0] for each in powers), list[Size]()
    for axis, span in enumerate(spans):
        sizes += [(*smallest[:axis], extent, *smallest[axis + 1 :]) for extent in powers[axis]]
        named = [n for n in sorted(landmarks) if n <= span.stop][-_MOST_LANDMARKS:]
        # A multiple of a large power of two is as aligned as one, but no mask can stand in for its remainder.
        extents = [powers[axis][0], 3 * powers[axis][0] // 2, *(-(-span.start // n) * n for n in named)]
        extents += [n + side for n in (powers[axis][0], *named) for side in (-1, 1)]
        ragged = tuple(map(_first_prime, low, high))
        sizes += [(*ragged[:axis], extent, *ragged[axis + 1 :]) for extent in extents if extent in span]
    # A path may be for one shape, or for any shape whose extents are all powers of two.
    for extents_by_axis in (powers, [[n for n in landmarks if n in span] for span in spans]):
        combined = sorted(itertools.product(*extents_by_axis))
        sizes += random.Random(0).sample(combined, min(len(combined), _MOST_COMBINED))
    for side in (max(low), max(low) + 1, max(smallest)):
        sizes += [(side,) * len(low)] if all(side in span for span in spans) else []
    sizes.append(tuple(each[-1] for each in powers))
    return list(dict.fromkeys(sizes))


def _sweep(low: Size, high: Size, tilings: Sequence[Tiling], chance: random.Random, periods: int = 1) -> list[Size]:
    """Every remainder on each axis, at small sizes since they cost least; corners; partly full tiles; some others."""
    runs = []
    for axis, (first, last) in enumerate(zip(low, high, strict=True)):
        length = periods * min(max(_SHORTEST_RUN, *(tiling.steps(axis)[-1] for tiling in tilings)), _LONGEST_RUN)
        run = list(range(first, min(first + length, last + 1)))
        chance.shuffle(run)
        runs.append(run)
    sizes = [tuple(run[n % len(run)] for run in runs) for n in range(max(map(len, runs)))]
    sizes += itertools.product(*zip(low, high, strict=True))
    for _ in range(_RANDOM_SIZES):
        sizes.append(tuple(chance.randint(a, chance.randint(a, b)) for a, b in zip(low, high, strict=True)))
    for widths, tiles, *_ in tilings:
        if 1 < max(widths) < math.prod(widths) <= _MOST_JOINT_REMAINDERS:
            # The corner where leftovers of two axes meet has code of its own.
            axes = zip(low, high, widths, strict=True)
            sizes += itertools.product(*(range(first, min(first + width, last + 1)) for first, last, width in axes))
        sizes += _beyond_whole(low, high, tiles, [(0,) * len(low), widths, tuple(n // 2 for n in tiles)])
    return list(dict.fromkeys(sizes))


def _beyond_whole(low: Size, high: Size, tiles: Size, steps: Sequence[Size]) -> list[Size]:
    return [tuple(map(min, map(add, round_up(low, tiles), step), high)) for step in steps]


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
