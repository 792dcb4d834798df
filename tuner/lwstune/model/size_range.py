"""What tuning a range of sizes finds out: a few configs, the sizes where each is right, and where each is fastest."""

from __future__ import annotations

from dataclasses import dataclass
from operator import ge, mod
from statistics import geometric_mean
from typing import NamedTuple

from lwstune.model.config import Config, Size, size_text
from lwstune.model.identity import Scalar
from lwstune.model.rule import Rule


class Coverage(NamedTuple):
    """The sizes from `least` upwards whose remainders, by one modulus for each axis, are among `remainders`."""

    least: Size
    moduli: Size
    remainders: frozenset[Size]

    @classmethod
    def whole(cls, least: Size) -> Coverage:
        return cls(least, (1,) * len(least), frozenset([(0,) * len(least)]))

    def __contains__(self, size: object) -> bool:
        assert isinstance(size, tuple)
        return all(map(ge, size, self.least)) and tuple(map(mod, size, self.moduli)) in self.remainders


class RangeConfig(NamedTuple):
    config: Config
    coverage: Coverage  # where it has been shown to give the default's answer
    rules: tuple[Rule, ...] = ()  # for all those sizes, whether or not it is the fastest there


class MeasuredSize(NamedTuple):
    size: Size
    default_time_us: float
    times_us: tuple[float | None, ...]  # for each of the range's configs; None where it was not timed

    @property
    def speedup(self) -> float:
        return self.default_time_us / min(filter(None, (self.default_time_us, *self.times_us)))


class Part(NamedTuple):
    """A box of a range's sizes."""

    low: Size
    high: Size
    ranking: tuple[int, ...]  # the numbers of the configs that beat the default there, fastest first


@dataclass(frozen=True)
class SizeRange:
    """With a device, `family`, `low`, `high` and `scalars` are its key. Another `digest` makes it stale."""

    kernel: str
    family: str
    digest: str
    low: Size
    high: Size
    configs: tuple[RangeConfig, ...]
    measured: tuple[MeasuredSize, ...]
    parts: tuple[Part, ...] = ()
    default_rules: tuple[Rule, ...] = ()  # for the calls that no config serves
    scalars: tuple[Scalar, ...] = ()  # those that must keep their values
    options: tuple[str, ...] = ()  # the compiler's, without include folders
    searched: str = ""  # a digest of the space and of how hard it was searched
    notes: tuple[str, ...] = ()  # what its searches found that the user should know

    @property
    def speedup(self) -> float:
        """Over the default, as the geometric mean of the measured sizes."""
        return geometric_mean(each.speedup for each in self.measured)

    @property
    def rules(self) -> list[Rule]:
        """All its rules, of which the first that holds serves a call."""
        ranked = [(low, high, self.configs[number]) for low, high, ranking in self.parts for number in ranking]
        own = [r._replace(guard=r.guard.within(low, high)) for low, high, each in ranked for r in each.rules]
        return [*(rule for rule in own if all(map(ge, rule.guard.high, rule.guard.low))), *self.default_rules]

    def rules_at(self, size: Size) -> list[Rule]:
        """Gives the same in the part that holds this size, without narrowing their guards to it."""
        return [*[rule for number in self.ranking_at(size) for rule in self.configs[number].rules], *self.default_rules]

    def ranking_at(self, size: Size) -> tuple[int, ...]:
        for low, high, ranking in self.parts:
            if all(map(ge, high, size)) and all(map(ge, size, low)):
                return ranking
        return ()

    def winner_at(self, measured: MeasuredSize) -> int | None:
        """Gives the number of the config that runs at a measured size; None for the default."""
        times = {n: time for n, time in enumerate(measured.times_us) if time and time < measured.default_time_us}
        return min((n for n in times if measured.size in self.configs[n].coverage), key=times.__getitem__, default=None)

    def __contains__(self, size: Size) -> bool:
        low, high = self.low, self.high
        return len(size) == len(low) and all(map(ge, size, low)) and all(map(ge, high, size))

    def __str__(self) -> str:
        count = "1 config" if len(self.configs) == 1 else f"{len(self.configs)} configs"
        headline = (
            f"{self.kernel} from {size_text(self.low)} to {size_text(self.high)}: {count}, "
            f"{self.speedup:.2f}x the default over {len(self.measured)} measured sizes"
        )
        return "\n  ".join([headline, *self.notes])
