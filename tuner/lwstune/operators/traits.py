"""The few numbers that decide which configs suit a problem."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from lwstune.operators.grid import MAX_UNIT, Bytes
from lwstune.operators.schedule import BITS, COLUMNS, MAX_TILE_BYTES, ROW_BROADCAST, ROWS, SHIFTS, TILES, ceil_div

_MAX_LANES = 8
# These bound the rows that the row broadcast layout keeps in local memory.
_MAX_BROADCAST_ROW, _MIN_BROADCAST_PLANE = 8192, 256


class Traits(NamedTuple):
    """Sizes are in bytes."""

    written: int
    unit: int  # the widest access that is aligned in every array
    widest_word: int  # the widest store that the columns layout can gather
    run: int  # the mean run of output that has one source
    line: int  # a contiguous run of output
    inputs: int
    broadcasts: int = 0  # how many inputs do
    layouts: tuple[str, ...] = (COLUMNS, ROWS)  # that can move it
    row: int = 1  # the innermost axis
    requantizes: bool = False

    @classmethod
    def of(cls, work: Bytes) -> Traits:
        unit = work.widest_unit
        grid = work.grid(unit)
        inner, line = grid.axes[0], grid.line * unit
        contiguous = set(inner.strides) <= {0, unit}
        run = ceil_div(inner.extent, max(len(inner.cuts), 1)) * unit if contiguous else unit
        layouts = [COLUMNS, ROWS]
        if work.truths:
            if not work.views[-1].skew:
                layouts += [BITS] if row_operand(work) is None else [BITS, ROW_BROADCAST]
        # Aligned loads may start below a run, and so below a skewed buffer.
        elif unit < 4 and line >= MAX_UNIT and not any(view.skew for view in work.views):
            layouts.append(SHIFTS)
        if unit < MAX_UNIT and _joins_short_dense_rows(work):
            layouts.append(TILES)
        word = min(math.gcd(MAX_UNIT, work.views[-1].skew), unit * _MAX_LANES, 1 << (line - 1).bit_length())
        inputs = len(work.views) - 1
        broadcasts = sum(any(axis.strides[number] == 0 for axis in work.axes) for number in range(inputs))
        return cls(grid.units * unit, unit, word, run, line, inputs, broadcasts, tuple(layouts), work.axes[0].extent)

    @property
    def coordinates(self) -> tuple[float, ...]:
        """Alignment and layouts count for more than size, and long runs are all alike."""
        return (
            4 * math.log2(self.unit),
            math.log2(min(self.run, 1024)),
            math.log2(min(self.line, 4096)),
            4.0 * (TILES in self.layouts),
            math.log2(min(max(self.inputs, 1), 16)),
        )


NO_WORK = Traits(1, 1, 1, 1, 1, 1)


def row_operand(work: Bytes) -> int | None:
    """Which of two inputs has one row for each of several planes, if the row broadcast layout can combine them."""
    grid = work.grid(1)
    if len(grid.axes) < 3 or grid.line < grid.units:
        return None
    columns, rows, *_ = grid.axes
    if columns.extent > _MAX_BROADCAST_ROW or grid.slab(2) < _MIN_BROADCAST_PLANE:
        return None
    for number, other in ((0, 1), (1, 0)):
        stride = columns.strides[other]
        is_even = stride == 0 or rows.strides[other] == stride * columns.extent
        is_broadcast = any(axis.strides[other] == 0 for axis in grid.axes)
        if columns.strides[number] and not rows.strides[number] and is_even and is_broadcast:
            return number
    return None


def _joins_short_dense_rows(work: Bytes) -> bool:
    if (
        len(work.axes) != 2
        or not work.axes[0].cuts
        or len(work.views) < 3
        or any(view.address % MAX_UNIT for view in work.views)
    ):
        return False
    columns, rows = work.axes
    widths = [end - start for start, end in pairwise((*columns.cuts, columns.extent))]
    dense = set(columns.strides) == {1} and rows.strides == (*widths, columns.extent)
    return dense and 16 * columns.extent <= MAX_TILE_BYTES
