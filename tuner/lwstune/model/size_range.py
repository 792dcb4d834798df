"""What tuning a range of sizes finds out: a few configs, the sizes where each is right, and where each is fastest."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import ge, mod
from statistics import geometric_mean
from typing import Literal, NamedTuple

from lwstune.model.config import Config, Size, Value, size_text
from lwstune.model.identity import Scalar
from lwstune.model.size_formula import Factor, Formula, Term

_SCALARS = ("scalars", "usual_scalars")
# Where the local size does not divide the work-items: round them up, let the driver choose, or take the next config.
Uneven = Literal["round", "driver", "skip"]


class Coverage(NamedTuple):
    """The sizes from `least` upwards whose remainders, by one modulus for each axis, are among `remainders`."""

    least: Size
    moduli: Size
    remainders: frozenset[Size]

    def __contains__(self, size: object) -> bool:
        assert isinstance(size, tuple)
        return all(map(ge, size, self.least)) and tuple(map(mod, size, self.moduli)) in self.remainders


class Recipe(NamedTuple):
    """How a host without Python launches a config: ceil(size / per_item) work-items."""

    coverage: Coverage
    per_item: Size
    defines: tuple[tuple[str, Value], ...]
    uneven: Uneven = "round"


class RangeConfig(NamedTuple):
    config: Config
    coverage: Coverage  # where it has been shown to give the default's answer
    recipes: tuple[Recipe, ...] = ()  # none if its launches follow from the size in no such simple way
    tile: Size = ()  # the elements of one work-group, where the kernel works in groups


class MeasuredSize(NamedTuple):
    size: Size
    default_time_us: float
    times_us: tuple[float | None, ...]  # for each of the range's configs; None where it was not timed

    @property
    def speedup(self) -> float:
        return self.default_time_us / min(filter(None, (self.default_time_us, *self.times_us)))


@dataclass(frozen=True)
class SizeRange:
    """A size runs the first config that covers it in the ranking of the nearest measured size, or else the default.

    With a device, `family`, `low`, `high` and `scalars` are its key. Another `digest` makes it stale.
    """

    kernel: str
    family: str
    digest: str
    low: Size
    high: Size
    configs: tuple[RangeConfig, ...]
    measured: tuple[MeasuredSize, ...]
    scalars: tuple[Scalar, ...] = ()  # those that must keep their values
    # By argument number: what its extents, or its value as an integer, must be at each size.
    formulas: Mapping[int, tuple[Formula, ...]] = field(default_factory=dict)
    # At some sizes, the `launch_digest` of the default and the configs, which reveals a later edit.
    digests: Mapping[Size, str] = field(default_factory=dict)
    source_digest: str = ""
    options: tuple[str, ...] = ()  # the compiler's, without include folders
    usual_scalars: tuple[Scalar, ...] = ()  # all of one call's, from which `digests` were made
    searched: str = ""  # a digest of the space and of how hard it was searched
    compute_units: int = 0  # if not 0, the nearest size's times are scaled by how many groups each unit must run

    @property
    def speedup(self) -> float:
        """Over the default, as the geometric mean of the measured sizes."""
        return geometric_mean(each.speedup for each in self.measured)

    def __contains__(self, size: Size) -> bool:
        low, high = self.low, self.high
        return len(size) == len(low) and all(map(ge, size, low)) and all(map(ge, high, size))

    def __str__(self) -> str:
        count = "1 config" if len(self.configs) == 1 else f"{len(self.configs)} configs"
        return (
            f"{self.kernel} from {size_text(self.low)} to {size_text(self.high)}: {count}, "
            f"{self.speedup:.2f}x the default over {len(self.measured)} measured sizes"
        )

    def candidates(self, size: Size) -> list[int]:
        """The numbers of the configs that cover this size, likely fastest first."""
        place = tuple(map(math.log2, size))
        distances = list(map(math.dist, self._places, itertools.repeat(place)))
        nearest = distances.index(min(distances))
        ranking = self.rankings[nearest]
        if self.compute_units and len(ranking) > 1:
            costs = self._costs[nearest]
            ranking = sorted(ranking, key=lambda number: costs[number] * self._waves(number, size))
        if not self._partial:
            return ranking
        return [number for number in ranking if number not in self._partial or size in self.configs[number].coverage]

    @cached_property
    def _partial(self) -> set[int]:
        """The numbers of the configs that do not cover the whole range."""
        coverages = enumerate(each.coverage for each in self.configs)
        return {number for number, (least, moduli, _) in coverages if least != self.low or max(moduli) > 1}

    @cached_property
    def _places(self) -> list[tuple[float, ...]]:
        return [tuple(map(math.log2, each.size)) for each in self.measured]

    @cached_property
    def rankings(self) -> list[list[int]]:
        """For each measured size, the numbers of the configs that beat the default near it, fastest first.

        A config that was not timed there, perhaps for that size's remainders, counts as at the nearest where it was.
        """
        return [sorted((n for n in near if near[n][0] < 1), key=near.__getitem__) for near in self._nearest_shares]

    def with_waves_if_better(self, compute_units: int) -> SizeRange:
        """Each measured size is predicted from the others, with and without scaling by waves."""

        def loss(units: int) -> float:
            total = 0.0
            for each in self.measured:
                others = replace(self, measured=tuple(m for m in self.measured if m is not each), compute_units=units)
                times = (each.times_us[number] for number in others.candidates(each.size))
                total += math.log(next(filter(None, times), each.default_time_us))
            return total

        usable = len(self.measured) > 1 and all(each.tile for each in self.configs)
        return replace(self, compute_units=compute_units) if usable and loss(compute_units) < loss(0) else self

    def _waves(self, number: int, size: Size) -> int:
        """The groups that the busiest compute unit runs, and one more for starting up."""
        groups = 1
        for extent, tile in zip(size, self.configs[number].tile, strict=False):
            groups *= -(-extent // tile)
        return 1 - (-groups // self.compute_units)

    @cached_property
    def _costs(self) -> list[dict[int, float]]:
        return [{n: share / self._waves(n, size) for n, (share, size) in near.items()} for near in self._nearest_shares]

    @cached_property
    def _nearest_shares(self) -> list[dict[int, tuple[float, Size]]]:
        """For each measured size and config: its share of the default's time, at the nearest size that has one."""
        found = []
        for place in self._places:
            near = sorted(zip(self._places, self.measured, strict=True), key=lambda pair: math.dist(pair[0], place))
            shares: dict[int, tuple[float, Size]] = {}
            for _, (size, default_us, times_us) in reversed(near):
                shares |= {number: (time / default_us, size) for number, time in enumerate(times_us) if time}
            found.append(shares)
        return found

    def to_json(self) -> str:
        def covered(coverage: Coverage) -> list[object]:
            return [coverage.least, coverage.moduli, sorted(coverage.remainders)]

        configs = [
            [
                config.local_size,
                dict(config.params),
                covered(coverage),
                [[covered(c), *rest] for c, *rest in recipes],
                tile,
            ]
            for config, coverage, recipes, tile in self.configs
        ]
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__}
        plain |= {"configs": configs, "formulas": list(self.formulas.items()), "digests": list(self.digests.items())}
        plain |= {name: [(number, dtype, value.hex()) for number, dtype, value in plain[name]] for name in _SCALARS}
        return json.dumps(plain)

    @classmethod
    def from_json(cls, text: str) -> SizeRange:
        def tuples(value: object) -> object:
            return tuple(map(tuples, value)) if isinstance(value, list) else value

        def coverage(least: Size, moduli: Size, remainders: tuple[Size, ...]) -> Coverage:
            return Coverage(least, moduli, frozenset(remainders))

        plain = json.loads(text, object_hook=lambda found: {name: tuples(value) for name, value in found.items()})
        plain["configs"] = tuple(
            RangeConfig(
                Config(local_size, params),
                coverage(*covered),
                tuple(Recipe(coverage(*each), *rest) for each, *rest in recipes),
                tile,
            )
            for local_size, params, covered, recipes, tile in plain["configs"]
        )
        plain["measured"] = tuple(MeasuredSize(*each) for each in plain["measured"])
        for name in _SCALARS:
            plain[name] = tuple(Scalar(number, dtype, bytes.fromhex(text)) for number, dtype, text in plain[name])
        plain["formulas"] = {
            number: tuple(
                tuple(Term(c, tuple(Factor(*f) for f in factors)) for c, factors in each) for each in formulas
            )
            for number, formulas in plain["formulas"]
        }
        return cls(**plain | {"digests": dict(plain["digests"])})
