"""The tiles and local sizes that are worth trying for a launch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from operator import floordiv, gt, le, mod, mul

from lwstune.compiler.transforms.tiles import MOST_IN_LOCKSTEP, STRIDE, tiles_along
from lwstune.model.choices import Tile
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.launch import round_up
from lwstune.model.local_sizes import fits

_Table = Mapping[int, Sequence[Size]]

# Each costs a build, so there are few. They are listed by the number of axes that are longer than one.
_CONTIGUOUS: _Table = {
    1: [(2,), (4,), (8,), (16,)],
    2: [(1, 2), (1, 4), (1, 8), (2, 4), (4, 1), (4, 2), (4, 4), (4, 8), (16, 1)],
    3: [(1, 2, 1), (1, 4, 1), (1, 1, 4), (1, 4, 2), (4, 1, 1), (4, 2, 1), (4, 2, 2)],
}
_STRIDED: _Table = {1: [(4,)], 2: [(2, 4)], 3: [(4, 1, 1)]}
# In a long loop, larger and squarer tiles share more loads.
_CONTIGUOUS_IN_LOOPS: _Table = {
    1: [(2,), (4,), (8,)],
    2: [(1, 2), (1, 4), (2, 2), (4, 1), (4, 2), (4, 4), (4, 8), (4, 16), (8, 8)],
    3: [(1, 2, 1), (1, 4, 1), (1, 1, 4), (4, 1, 1), (4, 2, 2), (4, 4, 1), (4, 8, 1)],
}
_STRIDED_IN_LOOPS: _Table = {1: [(4,)], 2: [(2, 8), (2, 16)], 3: [(2, 8, 1)]}
# A CPU's driver makes vectors of neighbouring work-items, and its compiler makes them of a long loop.
_FOR_CPU: _Table = {1: [(16,), (256,)], 2: [(1, 4), (8, 1), (64, 1)], 3: [(1, 4, 1), (8, 1, 1), (64, 1, 1)]}
_FOR_CPU_IN_LOOPS: _Table = {
    1: [(4,), (8,), (16,), (64,)],
    2: [(1, 4), (8, 1), (64, 1), (4, 4), (8, 8), (16, 4)],
    3: [(1, 4, 1), (8, 1, 1), (64, 1, 1), (4, 4, 1), (16, 4, 1)],
}

_IN_GROUPS = (2, 4, 8, 16)
_UNROLLED = (128, 64, 32, 16, 8, 4, 2)
_MOST_UNROLLED = 3000  # operations of one work-item
_HEAVY_TILE, _HEAVIEST_TILE = 1200, 3000  # operations
_MOST_WASTE = 1.5
# In work-items for each compute unit of a GPU: too few for a larger tile to pay, and few enough for tiny groups to.
_TOO_FEW, _FEW = 64, 256
_HALF_WARP = 16


def tiles_for(size: Size, device: Device, *, has_long_loop: bool) -> list[Tile]:
    """For independent work-items. The first has one element."""
    axes = [axis for axis, extent in enumerate(size) if extent > 1]
    if device.kind == "cpu":
        tables = [(_FOR_CPU_IN_LOOPS if has_long_loop else _FOR_CPU, False)]
    elif has_long_loop:
        tables = [(_CONTIGUOUS_IN_LOOPS, False), (_STRIDED_IN_LOOPS, True)]
    else:
        tables = [(_CONTIGUOUS, False), (_STRIDED, True)]
    tiles = [Tile((1,) * len(size))]
    for table, strided in tables:
        for counts in table.get(len(axes), ()):
            items = tuple(dict(zip(axes, counts, strict=True)).get(axis, 1) for axis in range(len(size)))
            tile = Tile(items, strided and items[0] > 1)
            span = (items[0] * STRIDE if tile.strided else items[0], *items[1:])
            is_too_large = has_long_loop and tile.size > 2 and _leaves_idle(size, tile.size, device)
            if all(map(le, span, size)) and not is_too_large:
                tiles.append(tile)
    return tiles


def group_tiles_for(size: Size, local_size: Size, device: Device, shared_along: Set[int]) -> Iterator[Tile]:
    """For a kernel that keeps its work-groups, short of the tile with one element.

    Groups that are merged along the axes `shared_along` share some local memory.
    """
    long_axes = sum(map(gt, size, local_size))
    for items in itertools.product((1, *_IN_GROUPS), repeat=len(size)):
        count, axes = math.prod(items), {axis for axis, each in enumerate(items) if each > 1}
        if not 1 < count <= max(_IN_GROUPS) or _leaves_idle(size, count, device):
            continue
        most_merged = 16 if len(axes) > 1 and axes <= shared_along else 8 if long_axes == 1 else 4
        if count <= most_merged and max(items) <= 8 // len(axes) and all(map(le, map(mul, items, local_size), size)):
            yield Tile(items, merged=True)
        if any(map(mod, local_size, items)) or (len(axes) > 1 and count > 4):
            continue
        left = tuple(map(floordiv, local_size, items))
        if device.kind == "cpu":
            yield Tile(items)
        elif math.prod(left) >= min(2 * _HALF_WARP, math.prod(local_size) // 2) and count <= 8:
            # A GPU wants neighbours along x to touch neighbouring memory, unless one wide load serves a whole tile.
            if items[0] <= 4:
                yield Tile(items)
            if left[0] >= min(_HALF_WARP, local_size[0]) and any(n > 1 < m for n, m in zip(items, left, strict=True)):
                yield Tile(items, strided=True)


def _leaves_idle(size: Size, tile_size: int, device: Device) -> bool:
    """Whether a GPU would get too few work-items."""
    return device.kind != "cpu" and math.prod(size) < tile_size * device.compute_units * _TOO_FEW


def builds_in_time(tile: Tile, weight: int, *, gains_less: bool) -> bool:
    """Whether a tile's build is short enough for what it may gain. `weight` counts one work-item's operations."""
    copies = 1 if tile.size > MOST_IN_LOCKSTEP else tile.size
    return tile.size == 1 or copies * weight <= (_HEAVY_TILE if gains_less else _HEAVIEST_TILE)


def unroll_factor(tile: Tile, weight: int) -> int:
    """How many rounds of a GPU's long loop become one: enough for many loads to be under way, if the code allows."""
    # A square tile's loads grow with its side.
    most = min(_UNROLLED[0] / math.sqrt(tile.size), _MOST_UNROLLED / weight / math.sqrt(tile.size))
    return next((each for each in _UNROLLED if each <= most), _UNROLLED[-1])


def local_sizes_for(size: Size, tile: Tile, device: Device, *, along_x: bool = True) -> list[Size]:
    """Powers of two that leave few work-items idle. They are wide if neighbours `along_x` touch neighbouring memory."""
    if not device.max_group_size:
        return []
    needed = tiles_along(size, tile)
    totals: Size = (16, 128, 1024) if device.kind == "cpu" else (64, 128, 256)
    if device.kind != "cpu" and math.prod(needed) < device.compute_units * _FEW:
        totals = (4, 8, 16, 32, *totals)  # so that every compute unit gets a group
    totals = tuple(min(total, device.max_group_size, 2 ** math.prod(needed).bit_length() // 2) for total in totals)
    narrowest = min(64 if device.kind == "cpu" else 16, needed[0] // 2, max(totals)) if along_x else 1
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
    return math.prod(round_up(tiles_along(size, tile), local_size)) * tile.size / math.prod(size)
