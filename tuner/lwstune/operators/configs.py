"""The configs of the built-in operators: which are valid, which are worth a trial, and the default.

A config has a one-dimensional local size and three parameters. LAYOUT is "columns" (kernels/columns.h) or "rows"
(kernels/rows.h), VEC is the bytes in one store, and a work-item makes about STEPS stores.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.operators.grid import MAX_UNIT, Bytes
from lwstune.operators.schedule import COLUMNS, LAYOUTS, MAX_TILE_BYTES, ROWS, SHIFTS, TILE_WORD, TILES

if TYPE_CHECKING:
    from lwstune.model.space import Space

_MAX_LANES = 8
_MAX_STEPS = {COLUMNS: 256, SHIFTS: 256, TILES: 256, ROWS: 2**16}
_ROW_VECTORS = (16, 64)  # the narrowest and the widest
# Work-items that keep one compute unit of a GPU busy.
_RESIDENT_ITEMS = 2048


class Traits(NamedTuple):
    """What decides which configs suit a problem. All are in bytes."""

    written: int
    unit: int  # the widest access that is aligned in every array
    widest_word: int  # the widest store that the columns layout can gather
    run: int  # the mean stretch of output that has one source
    line: int  # a contiguous stretch of output
    layouts: tuple[str, ...] = (COLUMNS, ROWS)  # that can move it

    @classmethod
    def of(cls, work: Bytes) -> Traits:
        unit = work.widest_unit
        grid = work.grid(unit)
        line = grid.line * unit
        inner = work.axes[0]
        word = min(MAX_UNIT, unit * _MAX_LANES, _power_above(line))
        run = _ceil(inner.extent, max(len(inner.cuts), 1))
        layouts = [COLUMNS, ROWS]
        # Shifted loads start at an aligned address below a run, which must not lie below the buffer.
        if unit <= 4 and line >= MAX_UNIT and not any(view.skew for view in work.views[:-1]):
            layouts.append(SHIFTS)
        if unit < TILE_WORD and _joins_short_dense_rows(work):
            layouts.append(TILES)
        return cls(grid.units * unit, unit, word, run, line, tuple(layouts))

    @property
    def coordinates(self) -> tuple[float, ...]:
        """A change of unit counts for more than a change of size, and long runs are all alike."""
        return 3 * math.log2(self.unit), math.log2(min(self.run, 2048)) / 2, math.log2(min(self.line, 8192)) / 2


NO_WORK = Traits(1, 1, 1, 1, 1)


def default(traits: Traits, device: Device) -> Config:
    if device.kind == "cpu":
        return _config(1, ROWS, 32, 1024, device)
    vector = min(traits.widest_word, 4 * traits.unit)
    busy = traits.written // vector // (device.compute_units * _RESIDENT_ITEMS)
    steps = min(_power_above(busy + 1) // 2, 4 * vector // min(vector, traits.unit))
    return _config(128, COLUMNS, vector, steps if steps >= 4 else 1, device)


def space(traits: Traits, device: Device) -> Space:
    from lwstune.model.space import Space

    if device.kind == "cpu":
        tiles = [tile for tile in (2**13, 2**15, 2**17, 2**19) if tile <= max(2 * traits.written, 2**15)]
        shapes = [(1, vector, tile) for vector in (32, 64) for tile in tiles] + [(4, 32, tile) for tile in tiles[:2]]
        return Space.of(_config(local, ROWS, vector, tile // vector, device) for local, vector, tile in shapes)
    vectors = {min(vector, traits.widest_word) for vector in (max(4, traits.unit // 2), 8, 16)}
    return Space.of(
        _config(local, COLUMNS, vector, steps, device)
        for vector in sorted(vectors)
        for steps in (1, 4, 8, 16, 32, 64)
        if steps == 1 or traits.written // (vector * steps) >= 32 * device.compute_units
        for local in (64, 128, 256, 512)
    )


def adapt(config: Config, traits: Traits, device: Device) -> Config | None:
    layout, vector, steps = (config.params.get(name) for name in ("LAYOUT", "VEC", "STEPS"))
    if layout not in LAYOUTS or not isinstance(vector, int) or not isinstance(steps, int):
        return None
    local = math.prod(config.local_size or default(traits, device).local_size or ())
    if not _runs_on(layout, traits, device):
        layout = COLUMNS
    if layout in (SHIFTS, TILES):
        return _config(local, str(layout), MAX_UNIT if layout == SHIFTS else TILE_WORD, steps, device)
    narrowest, widest = _ROW_VECTORS if layout == ROWS else (1, traits.widest_word)
    vector = _power_above(min(max(vector, narrowest), widest) + 1) // 2
    return _config(local, str(layout), vector, steps, device)


def require(config: Config, traits: Traits, device: Device) -> Config:
    adapted = adapt(config, traits, device)
    if adapted is None:
        raise InputError(
            f"a built-in operator cannot run the config {config}; "
            f"give it LAYOUT ({COLUMNS!r} or {ROWS!r}), and whole numbers for VEC and STEPS"
        )
    return adapted


def _joins_short_dense_rows(work: Bytes) -> bool:
    if len(work.axes) != 2 or len(work.views) < 3 or any(view.address % MAX_UNIT for view in work.views):
        return False
    columns, rows = work.axes
    widths = [end - start for start, end in pairwise((*columns.cuts, columns.extent))]
    dense = set(columns.strides) == {1} and rows.strides == (*widths, columns.extent)
    return dense and 16 * columns.extent <= MAX_TILE_BYTES


def _runs_on(layout: object, traits: Traits, device: Device) -> bool:
    # Beside a layout's own use of local memory there may be requantization tables.
    needed = {TILES: MAX_TILE_BYTES + 8192, SHIFTS: 4 * device.max_group_size + 8192}.get(str(layout), 0)
    return layout in traits.layouts and needed <= device.local_memory


def _config(local: int, layout: str, vector: int, steps: int, device: Device) -> Config:
    local = max(min(local, device.max_group_size, device.max_local_size[0]), 1)
    return Config((local,), {"LAYOUT": layout, "VEC": vector, "STEPS": min(max(steps, 1), _MAX_STEPS[layout])})


def _power_above(number: int) -> int:
    """The least power of two that is at least `number`."""
    return 1 << (number - 1).bit_length()


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
