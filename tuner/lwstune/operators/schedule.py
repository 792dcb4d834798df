"""Shares a grid out among work-items, and packs the result as the structs of kernels/grid.h."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lwstune.compiler.sources import shipped_source
from lwstune.model.config import Size, Value
from lwstune.model.device import Device
from lwstune.model.launch import Argument, Launch, Local, Memory, Variant, round_up
from lwstune.operators.grid import MAX_UNIT, Axis, UnitGrid

# These are the values of LAYOUT in stored and pinned configs.
LAYOUTS = "columns", "shifts", "tiles", "rows", "bits", "canvas"
COLUMNS, SHIFTS, TILES, ROWS, BITS, ROW_BROADCAST = LAYOUTS
STREAMS = "streams"  # the rows layout's kernel, told to store past the caches
TILE_WORD = 4
MAX_TILE_BYTES = 32 * 1024  # larger tiles would leave a compute unit too few work-groups
# Local memory beside a layout's own: requantization tables, and what the driver keeps for itself.
SPARE_LOCAL_BYTES = 8192
MAX_ROW_BROADCAST_LANES = 64 * 1024
FLAG_LANES = 32  # lanes that the row broadcast layout combines at once
FLAG_LOAD = 8  # bytes in an aligned load of truth values
SECTOR = 32  # bytes that a GPU's memory writes at once

# Grids are padded to one of a few ranks, so that shapes share builds.
_RANKS = (3, 4, 7)
_MAX_ITEMS = 2**30
_WARP = 32
_LONG_AXIS = 128  # has room for several steps, even if each must skip a word's worth of coordinates
_BAND_BYTES, _BAND_BYTES_PER_INPUT = 2**15, 768
_MAX_ALIGNED_TILE_STEP = 2560  # bytes; a longer step would leave a tile too few of them
_TILE_OVERHEAD = 512  # bytes for the directory of 16 inputs, and the gaps between their blocks


class Schedule(NamedTuple):
    """Each work-item takes `steps` steps of `stride` coordinates along `step_axis`."""

    grid: UnitGrid
    layout: str
    vector: int
    step_axis: int
    stride: int
    steps: int
    team: int  # work-items that share a step
    items: int
    bits: int  # of the kernel's Index
    tail: Sequence[int]  # the layout's own fields of the kernel's Grid
    scratch: int = 16  # bytes of local memory

    def divisor(self, value: int) -> list[int]:
        return _divisor(value, self.bits)

    def placement(self, operand: int, origin: Iterable[int] = ()) -> list[int]:
        """The kernel's Placement of an array whose first element is at the coordinates `origin`."""
        strides = [axis.strides[operand] for axis in self.grid.axes]
        start = self.grid.views[operand].offset - sum(map(int.__mul__, origin, strides))
        return [start, *strides, strides[self.step_axis] * self.stride]

    def pack(self, fields: Sequence[int]) -> bytes:
        mask = (1 << self.bits) - 1
        return struct.pack(f"={len(fields)}{'I' if self.bits == 32 else 'Q'}", *[field & mask for field in fields])

    def launch(
        self, kernel: str, local_size: Size, fields: Sequence[int], buffers: Iterable[int], **defines: Value
    ) -> Launch:
        """A launch of `kernel(Grid, the struct made of fields, *buffers)`."""
        grid = self.grid
        slab = grid.slab(self.step_axis)
        geometry = [
            *[field for axis in grid.axes[:-1] for field in self.divisor(axis.extent)],
            *self.placement(-1),
            self.step_axis,
            *self.divisor(slab * self.stride),
            *self.divisor(slab * grid.axes[self.step_axis].extent),
            self.steps,
            *self.divisor(self.team),
            self.items,
            *self.tail,
        ]
        shared = {
            "LAYOUT": LAYOUTS.index(self.layout) + 1,
            "VEC": self.vector,
            "UNIT": 0 if self.layout == ROWS else grid.unit,
            "AXES": len(grid.axes),
            "WIDE": int(self.bits == 64),
        }
        variant = Variant(shipped_source(kernel), kernel, (*shared.items(), *defines.items()))
        arguments: tuple[Argument, ...] = (
            self.pack(geometry),
            self.pack(fields),
            Local(self.scratch),
            *map(Memory, buffers),
        )
        return Launch(variant, round_up((self.items,), local_size), local_size, arguments)


def by_columns(
    grid: UnitGrid, vector: int, steps: int, group: int, layout: str = COLUMNS, fetch_edges: bool = True
) -> Schedule:
    """A work-item takes one aligned word of `vector` bytes from each of `steps` steps."""
    grid = _padded(grid)
    out = grid.views[-1]
    lanes = vector // grid.unit
    drift = math.gcd(vector, *[a.strides[-1] for n, a in enumerate(grid.axes) if grid.slab(n) >= grid.line])
    worst_head = (vector - drift + out.offset % drift) // grid.unit
    slots = ceil_div(grid.line + worst_head, lanes)
    words = grid.units // grid.line * slots

    step_axis, stride, team = _column_step(grid, vector, slots, steps, group, FLAG_LOAD if layout == BITS else 1)
    team = min(team, words)
    steps = min(max(steps, ceil_div(words, _MAX_ITEMS)), ceil_div(words, team))
    items = ceil_div(words, team * steps) * team
    bits = _index_bits(grid, max(2 * words, grid.slab(step_axis) * stride))
    tail = [words, grid.line, *_divisor(slots, bits), fetch_edges and _gains_by_fetching(grid)]
    scratch = 16 + 4 * group * (layout == SHIFTS)
    return Schedule(grid, layout, vector, step_axis, stride, steps, team, items, bits, tail, scratch)


def by_bits(grid: UnitGrid, steps: int, group: int, reads_little: bool) -> Schedule:
    """Without loads to wait for, the stores keep pace only where the operand that has rows stands still."""
    has_rows = [number for number, stride in enumerate(grid.axes[0].strides[:-1]) if stride and reads_little]
    suitable = (
        number
        for number, axis in enumerate(grid.axes)
        if axis.extent >= _LONG_AXIS and any(axis.strides[operand] == 0 for operand in has_rows)
    )
    return by_columns(grid._replace(first_step_axis=next(suitable, 0)), MAX_UNIT, steps, group, BITS)


def tile_bytes(device: Device) -> int:
    """The local memory that the tiles layout may fill with rows, or 0 where there is too little."""
    room = min(device.local_memory - SPARE_LOCAL_BYTES, MAX_TILE_BYTES)
    return room if room >= _MAX_ALIGNED_TILE_STEP else 0


def by_tiles(grid: UnitGrid, steps: int, group: int, room: int) -> Schedule:
    """A work-group takes a multiple of 16 rows, which makes about `steps` words for each work-item."""
    grid = _padded(grid)
    row_bytes, rows = grid.axes[0].extent * grid.unit, grid.axes[1].extent
    alignment = SECTOR if math.lcm(row_bytes, SECTOR) <= _MAX_ALIGNED_TILE_STEP else TILE_WORD
    period = alignment // math.gcd(row_bytes, alignment)
    stride = period * max(min(group * TILE_WORD, room // 16) // (period * row_bytes), 1)
    least = 16 // math.gcd(stride, 16)
    steps = least * max(min(steps, room // (stride * row_bytes)) // least, 1)
    items = ceil_div(rows, stride * steps) * group
    bits = _index_bits(grid, items)
    tail = [rows, stride, *_divisor(stride * steps, bits)]
    scratch = stride * steps * row_bytes + _TILE_OVERHEAD
    return Schedule(
        grid, TILES, TILE_WORD, 1, stride, steps, stride * row_bytes // TILE_WORD, items, bits, tail, scratch
    )


def by_row_broadcast(grid: UnitGrid, steps: int, group: int) -> Schedule:
    """A work-group takes a tile of the dense output, which makes about `steps` words for each work-item."""
    grid = _padded(grid)
    tile = min(ceil_div(group * steps * MAX_UNIT, FLAG_LANES) * FLAG_LANES, MAX_ROW_BROADCAST_LANES)
    items = ceil_div(grid.units + grid.views[-1].offset % FLAG_LANES, tile) * group
    bits = _index_bits(grid, max(items, grid.units + tile))
    entries, planes = ceil_div(grid.axes[0].extent, FLAG_LANES) + 1, tile // grid.slab(2) + 2
    tail = [grid.units, tile, *_divisor(entries, bits)]
    scratch = 4 * (tile // FLAG_LANES + entries * planes)
    return Schedule(grid, ROW_BROADCAST, MAX_UNIT, 1, 1, steps, group, items, bits, tail, scratch)


def by_rows(grid: UnitGrid, vector: int, item_bytes: int, streams: bool = False) -> Schedule:
    """A work-item takes a tile of about `item_bytes`: several rows, or a part of one."""
    grid = _padded(grid)
    tile = max(item_bytes // grid.unit, ceil_div(grid.units, _MAX_ITEMS))
    step_axis = grid.first_step_axis or max(
        range(1, len(grid.axes)), key=lambda axis: min(grid.axes[axis].extent, tile // grid.slab(axis))
    )
    slab = grid.slab(step_axis)
    slabs = grid.units // slab
    steps, team = max(tile // slab, 1), ceil_div(slab, tile)
    items = ceil_div(slabs, steps) * team
    # Locating a run should cost little beside moving it, and yet several inputs are best read nearly in order.
    joined = len(grid.axes[0].cuts) if len(grid.views) > 2 else 0
    band = max((joined * _BAND_BYTES_PER_INPUT or _BAND_BYTES) // (slab * grid.unit), 1)
    tail = [slabs, band, min(slab, tile), grid.unit, streams]
    return Schedule(grid, ROWS, vector, step_axis, 1, steps, team, items, _index_bits(grid, tile), tail)


def _gains_by_fetching(grid: UnitGrid) -> bool:
    """Whether to read partly written sectors early. That reads them in pairs, which is a waste for lone ones."""
    line = grid.line * grid.unit
    pitches = [abs(axis.strides[-1]) for number, axis in enumerate(grid.axes) if grid.slab(number) >= grid.line]
    return grid.line < grid.units and (line > SECTOR or pitches[0] - line <= 2 * SECTOR)


def _column_step(grid: UnitGrid, vector: int, slots: int, steps: int, group: int, load: int) -> tuple[int, int, int]:
    """The axis to step along, the coordinates that a step skips, and the words between two steps.

    A step must keep a word aligned, pass whole elements, and move rows of the inputs by a multiple of `load` bytes.
    It should also keep a warp's words aligned, and leave the axis long enough that work-items seldom have to locate
    their units again.
    """
    element = grid.views[-1].dtype.itemsize
    options: list[tuple[float, int, int, int]] = []
    for number in range(grid.first_step_axis, len(grid.axes)):
        extent, strides, _, _ = grid.axes[number]
        if extent == 1 and options:
            continue
        slab = grid.slab(number)
        within_line = slab < grid.line
        moves = [move for move, inner in zip(strides[:-1], grid.axes[0].strides, strict=False) if inner]
        for alignment in (vector * _WARP, SECTOR, max(vector, element)) if within_line else (vector,):
            stride = max(alignment // math.gcd(alignment, strides[-1]), load // math.gcd(load, *moves))
            team = stride * slab * grid.unit // vector if within_line else stride * slab // grid.line * slots
            repeats = ceil_div(group, team)
            reach = extent / (stride * repeats * steps)
            reach *= 4 if 0 in strides[:-1] else 1  # an operand that stands still is loaded once
            outermost = slab * extent == grid.units
            options.append((reach * 8 if outermost and reach >= 1 else reach, number, stride * repeats, team * repeats))
            if options[-1][0] >= 8:
                return options[-1][1:]
    return max(options)[1:]


def _padded(grid: UnitGrid) -> UnitGrid:
    rank = next(rank for rank in _RANKS if rank >= len(grid.axes))
    return grid._replace(axes=grid.axes + (Axis(1, (0,) * len(grid.views)),) * (rank - len(grid.axes)))


def _index_bits(grid: UnitGrid, largest_count: int) -> int:
    largest = max(largest_count, grid.units, *[view.bounds[1] for view in grid.views])
    return 32 if largest < 2**31 - 2**16 else 64


def _divisor(value: int, bits: int) -> list[int]:
    """Granlund and Montgomery's multiplier and shift."""
    shift = (value - 1).bit_length()
    return [value, (((1 << shift) - value) << bits) // max(value, 1) + 1, shift]


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
