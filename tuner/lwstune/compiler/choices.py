"""What a config says about a rewrite. This loads no compiler, so that reports and launches can use it."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

from lwstune.model.config import Config, Size, size_text

_ITEMS = ("items_x", "items_y", "items_z")
PARAMETERS = ("rewritten", "constants", "strided", "merged", "unrolled", *_ITEMS)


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


class Choice(NamedTuple):
    """All that decides a rewrite's code."""

    tile: Tile
    constants: Constants = Constants.NONE
    unrolled: int = 1  # how many rounds of an innermost loop become one; at 1 the driver's compiler decides

    @classmethod
    def of(cls, config: Config) -> Choice:
        # A stored config may be older than some parameters.
        given = {"merged": 0, "unrolled": 1, **config.params}
        items = tuple(config[name] for name in _ITEMS if name in given)
        tile = Tile(items, bool(given["strided"]), bool(given["merged"]))
        return cls(tile, Constants(config["constants"]), int(given["unrolled"]))

    def at(self, local_size: Size | None) -> Config:
        tile, constants, unrolled = self
        params = {"rewritten": 1, "constants": int(constants), "strided": int(tile.strided), "merged": int(tile.merged)}
        return Config(local_size, {**params, "unrolled": unrolled, **dict(zip(_ITEMS, tile.items, strict=False))})


def unchanged(size: Size, local_size: Size | None) -> Config:
    """The config of the kernel as it is."""
    return Config(local_size, {**Choice(Tile((1,) * len(size))).at(None).params, "rewritten": 0})


def fallbacks(config: Config) -> list[Config]:
    """The same rewrite for launches whose size or scalars differ."""
    return [Config(config.local_size, {**config.params, "constants": 0})] if config["constants"] else []


def describe(config: Config) -> str:
    """Says in plain words which transforms a config uses."""
    if not config.params.get("rewritten"):
        return f"local size {size_text(config.local_size)}, not rewritten"
    tile, constants, unrolled = Choice.of(config)
    parts = [f"local size {size_text(config.local_size)}"] if config.local_size else []
    if tile.size > 1:
        what = "work-groups merged" if tile.merged else f"{'strided ' if tile.strided else ''}work-items in lockstep"
        parts.append(f"{size_text(tile.items)} {what}")
    if unrolled > 1:
        parts.append(f"loops unrolled {unrolled} times")
    words = {Constants.NONE: "for any size", Constants.ALL: "constants compiled in"}
    return ", ".join([*parts, words.get(constants, "constants that meet no float compiled in")])
