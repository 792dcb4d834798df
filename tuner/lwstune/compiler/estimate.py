"""A rough guess at how long a rewrite takes. It only tells the search where to look first."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lwstune.compiler.analysis.ranges import Access, Ranges
from lwstune.model.choices import Tile
from lwstune.model.config import Size, on_three_axes
from lwstune.model.device import Device

_WARP, _LINE, _WIDEST_LOAD = 32, 128, 16  # work-items that load together; bytes
_GOOD_GROUP = 128
# The work-items that keep a compute unit busy, and that fit in one's registers. A long loop is unrolled, so that fewer
# keep enough loads under way, and is given more registers.
_BUSY_UNIT, _BUSY_UNIT_IN_LOOPS = 512, 128
_LARGEST_TILE, _LARGEST_TILE_IN_LOOPS = 16, 64
# In accesses to memory: what it costs to start a work-item, and the arithmetic that goes with each access.
_START, _ARITHMETIC = 6.0, 0.1


def in_tiles(size: Size, tile: Tile, local_size: Size, ranges: Ranges, device: Device) -> float:
    """For independent work-items. Only those accesses count that lie in long loops, if any do."""
    if ranges.has_uneven_loop and tile.size > 1:
        # Each round then has to ask which work-items take part, and waits for the last.
        return in_tiles(size, Tile((1,) * len(size)), local_size, ranges, device) * math.sqrt(tile.size)
    accesses = list(ranges.accesses.values())
    repeated = [each for each in accesses if each.in_long_loop]
    if device.kind == "cpu":
        return _on_cpu(tile, local_size, repeated)
    accesses, group = repeated or accesses, math.prod(local_size)
    for_tile = sum(_cost(each, tile, local_size) for each in accesses) + (0 if repeated else _START)
    for_item = for_tile / tile.size + _ARITHMETIC * max(len(accesses), 1)
    items = math.prod(size) / tile.size
    busy, largest = (_BUSY_UNIT_IN_LOOPS, _LARGEST_TILE_IN_LOOPS) if repeated else (_BUSY_UNIT, _LARGEST_TILE)
    # Too few work-items leave the device waiting for memory. Then small groups at least spread them over all of it.
    idle = max(device.compute_units * busy / items, 1)
    best_group = min(_GOOD_GROUP, items / device.compute_units / 4)
    misfit = 1 + 0.03 * math.log2(group / best_group) ** 2 if best_group >= 1 else 1
    return for_item * idle * misfit * math.pow(max(tile.size / largest, 1), 0.3)


def in_groups(tile: Tile, local_size: Size, device: Device) -> float:
    """For a kernel that keeps its groups. A few work-items in lockstep tend to be best, while groups stay wide."""
    if device.kind == "cpu":
        return math.nan
    narrow = (
        1 + max(math.log2(_WARP / 2 / local_size[0]), 0) / 4 + max(math.log2(2 * _WARP / math.prod(local_size)), 0) / 8
    )
    return _near(tile.size, 4) * narrow


def _on_cpu(tile: Tile, local_size: Size, repeated: Sequence[Access]) -> float:
    if repeated:
        # In a loop, only lockstep lets a CPU use its vectors, and wide ones need neighbouring memory.
        count, width = (16, 4) if any(abs(each.slopes[0]) > each.nbytes for each in repeated) else (64, 32)
        return _near(tile.size, count) * _near(tile.items[0], width)
    if len(local_size) == 1:
        return math.nan
    # Otherwise the driver makes vectors across a wide group, which a tile along x may prevent. A few rows share loads.
    return _near(tile.size // tile.items[0], 4) * (1 if tile.items[0] == 1 else 1.2) * _near(local_size[0], 128)


def _near(count: int, best: int) -> float:
    return 1 + 0.08 * math.log2(count / best) ** 2


def _cost(access: Access, tile: Tile, local_size: Size) -> float:
    """Of a whole tile's loads or stores: those along an axis on which the address stays the same are shared."""
    count, lines, lanes = 1.0, 1.0, _WARP
    for axis, (items, local) in enumerate(zip(on_three_axes(tile.items), on_three_axes(local_size), strict=True)):
        across, slope = min(local, lanes), abs(access.slopes[axis])
        lanes //= across
        if slope:
            neighbours = 1 if tile.strided and not axis else items
            count *= items / (min(neighbours, max(_WIDEST_LOAD // slope, 1)) if slope == access.nbytes else 1)
            lines *= min(across, math.ceil(across * slope * neighbours / _LINE))
    return count * (1 + lines) / 2
