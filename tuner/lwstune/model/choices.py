"""What a config says about a rewrite. This loads no compiler, so that reports and launches can use it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from lwstune.model.config import Config, Size, params_text, size_text

_ITEMS = ("items_x", "items_y", "items_z")
# Each with its meaning, in the order of `RewriteChoice.at`.
PARAMETERS = {
    "rewritten": "whether the kernel is rewritten",
    "constants": "whether the size and integer arguments are compiled in (2: only those that meet no float)",
    "strided": "whether the work-items in lockstep lie apart, and not side by side",
    "merged": "whether the work-items in lockstep come from different work-groups",
    "unrolled": "how many rounds of a long loop become one (1: the driver decides)",
    "early_loads": "whether loads are made before the branches that decide if they are needed",
    "all_registers": "whether the compiler's limit on registers is raised",
    "grid_stride": "whether each round of a grid-stride loop gets a work-item",
    "accumulators": "whether elements that a loop adds to are kept in registers",
    **{name: f"how many of the original work-items along {name[-1]} run in lockstep" for name in _ITEMS},
}


class Constants(IntEnum):
    """What is compiled in, of the size and the integer arguments that stay the same."""

    NONE = 0
    ALL = 1
    AWAY_FROM_FLOATS = 2  # only those from which no float is made, since a compiler may round a constant otherwise


class Tile(NamedTuple):
    """The original work-items that one work-item of a rewrite runs in lockstep."""

    items: Size  # on each axis
    strided: bool = False  # they are not neighbours, so that the rewrite's neighbours still touch neighbouring memory
    merged: bool = False  # for a kernel that keeps its work-groups: each comes from another group

    @property
    def size(self) -> int:
        return math.prod(self.items)


class Always(NamedTuple):
    """The transforms that all of a kernel's rewrites get. A config names them, so that it can be described."""

    grid_stride: bool = False
    accumulators: bool = False


class RewriteChoice(NamedTuple):
    """All that decides a rewrite's code."""

    tile: Tile
    constants: Constants = Constants.NONE
    unrolled: int = 1  # how many rounds of a long innermost loop become one; at 1 the driver's compiler decides
    early_loads: bool = False
    all_registers: bool = False  # the compiler may take as many as a work-item can have

    @classmethod
    def of(cls, config: Config) -> RewriteChoice:
        given = config.params.get  # a stored config may be older than some parameters
        items = tuple(config[name] for name in _ITEMS if name in config.params)
        tile = Tile(items, bool(given("strided")), bool(given("merged")))
        flags = bool(given("early_loads")), bool(given("all_registers"))
        return cls(tile, Constants(config["constants"]), int(given("unrolled", 1)), *flags)

    def at(self, local_size: Size | None, always: Always) -> Config:
        items, strided, merged = self.tile
        flags = self.early_loads, self.all_registers, *always
        values = (1, self.constants, strided, merged, self.unrolled, *flags, *items)
        return Config(local_size, dict(zip(PARAMETERS, map(int, values), strict=False)))


def unchanged(size: Size, local_size: Size | None) -> Config:
    """The config of the kernel as it is."""
    return Config(local_size, {**RewriteChoice(Tile((1,) * len(size))).at(None, Always()).params, "rewritten": 0})


def fallbacks(config: Config) -> list[Config]:
    """The same rewrite for launches whose size or scalars differ."""
    general = Config(config.local_size, {**config.params, "constants": 0, "early_loads": 0})
    return [general] if config["constants"] else []


def is_of_rewriter(params: Iterable[str]) -> bool:
    # The last is missing from configs of format 2, whose parameters meant other transforms.
    return {"rewritten", "constants", "merged"}.issubset(params)


def config_text(config: Config) -> str:
    """Spells any config, with the rewriter's parameters in words."""
    if not is_of_rewriter(config.params):
        return str(config)
    own = params_text({name: value for name, value in config.params.items() if name not in PARAMETERS})
    return ", ".join(filter(None, [own, describe(config)]))


def describe(config: Config) -> str:
    """Says in plain words which transforms a config uses."""
    local_size = f"local size {size_text(config.local_size)}" if config.local_size else "the driver's local size"
    if not config.params.get("rewritten"):
        return f"{local_size}, not rewritten"
    choice, tile = RewriteChoice.of(config), RewriteChoice.of(config).tile
    together = "work-groups merged" if tile.merged else f"{'strided ' if tile.strided else ''}work-items in lockstep"
    parts = {
        local_size: config.local_size,
        "a work-item for each round of its grid-stride loop": config.params.get("grid_stride"),
        f"{size_text(tile.items)} {together}": tile.size > 1,
        "sums kept in registers": config.params.get("accumulators"),
        f"loops unrolled (long ones by {choice.unrolled})": choice.unrolled > 1,
        "loads made ahead of branches": choice.early_loads,
        "register limit raised": choice.all_registers,
        "for any size": choice.constants == Constants.NONE,
        "constants compiled in": choice.constants == Constants.ALL,
        "constants that meet no float compiled in": choice.constants == Constants.AWAY_FROM_FLOATS,
    }
    return ", ".join(words for words, applies in parts.items() if applies)
