"""The tiles and local sizes that are worth trying for a range."""

from __future__ import annotations

import itertools
import math

from lwstune.clsource.tile_code import STRIDE, Tile, work_items
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.launch import round_up
from lwstune.model.local_sizes import fits

# Each costs a build, so there are few. They are listed by the number of axes that are longer than one.
_CONTIGUOUS: dict[int, list[Size]] = {
    1: [(2,), (4,), (8,), (16,)],
    2: [(1, 2), (1, 4), (1, 8), (2, 4), (4, 1), (4, 4), (16, 1)],
    3: [(1, 2, 1), (1, 4, 1), (1, 1, 4), (1, 4, 2), (4, 1, 1), (4, 2, 1), (4, 2, 2)],
}
_STRIDED: dict[int, list[Size]] = {1: [(4,)], 2: [(2, 4)], 3: [(4, 1, 1)]}
# A CPU's driver makes vectors of neighbouring work-items, and its compiler makes them of a long loop.
_FOR_CPU: dict[int, list[Size]] = {
    1: [(16,), (256,)],
    2: [(1, 4), (8, 1), (64, 1)],
    3: [(1, 4, 1), (8, 1, 1), (64, 1, 1)],
}
_MOST_WASTE = 1.5


def tiles_for(size: Size, device: Device) -> list[Tile]:
    """The first has one element."""
    axes = [axis for axis, extent in enumerate(size) if extent > 1]
    kinds = [(_FOR_CPU, False)] if device.kind == "cpu" else [(_CONTIGUOUS, False), (_STRIDED, True)]
    tiles = [Tile((1,) * len(size))]
    for table, strided in kinds:
        for counts in table.get(len(axes), ()):
            items = tuple(dict(zip(axes, counts, strict=True)).get(axis, 1) for axis in range(len(size)))
            span = (items[0] * STRIDE if strided else items[0], *items[1:])
            if all(reach <= extent for reach, extent in zip(span, size, strict=True)):
                tiles.append(Tile(items, strided))
    return tiles


def local_sizes_for(size: Size, tile: Tile, device: Device) -> list[Size]:
    """Powers of two, wide along x, that leave few work-items idle."""
    if not device.max_group_size:
        return []
    needed = work_items(size, tile)
    totals: Size = (16, 128, 1024) if device.kind == "cpu" else (64, 128, 256)
    totals = tuple(min(total, device.max_group_size, 2 ** math.prod(needed).bit_length() // 2) for total in totals)
    narrowest = STRIDE if tile.strided else min(64 if device.kind == "cpu" else 16, needed[0] // 2, max(totals))
    axes = [[2**power for power in range(min(2 * extent - 1, max(totals)).bit_length())] for extent in needed]
    found = [
        local
        for local in itertools.product(*axes)
        if math.prod(local) in totals and fits(local, device) and local[0] >= min(narrowest, math.prod(local))
        if not (tile.strided and local[0] % STRIDE)
    ]
    least = min((waste(size, tile, local) for local in found), default=1)
    return [local for local in found if waste(size, tile, local) <= max(least, _MOST_WASTE)]


def waste(size: Size, tile: Tile, local_size: Size) -> float:
    return math.prod(round_up(work_items(size, tile), local_size)) * math.prod(tile.items) / math.prod(size)
