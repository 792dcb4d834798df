"""The configs of the built-in operators: which are valid, which are worth a trial, and the default.

A config has a one-dimensional local size and three parameters. LAYOUT says how the work is shared out (see
kernels/walk.h), VEC is the bytes in one store, and a work-item makes about STEPS stores.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.operators.grid import MAX_UNIT
from lwstune.operators.schedule import (
    BITS,
    COLUMNS,
    LAYOUTS,
    ROW_BROADCAST,
    ROWS,
    SECTOR,
    SHIFTS,
    SPARE_LOCAL_BYTES,
    STREAMS,
    TILE_WORD,
    TILES,
    tile_bytes,
)
from lwstune.operators.traits import Traits
from lwstune.search.space import Space

Shape = tuple[str, int, int]  # LAYOUT, VEC and STEPS

_MAX_ROW_STEPS, _MAX_STEPS = 2**16, 256
_COLUMN_STEPS = (1, 2, 4, 8, 12, 16, 24, 32, 64)
_MAX_ROW_BROADCAST_BYTES = 16 * 1024
# Work-items that one compute unit of a GPU needs, to hide the wait for memory.
_BUSY_ITEMS = 512
# Shorter runs have too many seams for the shifts layout, and shorter lines are mostly partial sectors.
_LONG = 192
# Longer rows leave a tile too few steps, and shorter ones take the row broadcast layout too many loads.
_MAX_TILE_ROW, _MIN_BROADCAST_ROW = 640, 7
# An output that would fit a CPU's caches is better left in them.
_STREAMED_BYTES, _STREAMED_RUN = 2**24, 2048


def default(traits: Traits, device: Device) -> Config:
    if device.kind == "cpu":
        layout = STREAMS if _may_stream(traits) and traits.run >= _STREAMED_RUN else ROWS
        return _fitted(1, (layout, 64, 2048 if traits.written > 2**22 else 512), traits, device)
    local, (layout, vector, steps) = _gpu_default(traits, device)
    # Steps short of a batch run one by one, and single bytes go in batches of eight.
    while steps > (1 if vector == 1 else 4) and not _fills(device, traits, vector * steps):
        steps //= 2
    return _fitted(local, (layout, vector, steps), traits, device)


def fallbacks(traits: Traits, device: Device) -> list[Config]:
    """For a driver that miscompiles a config. The later ones are plainer and slower."""
    plain = ((64, (COLUMNS, traits.unit, 4)), (64, (COLUMNS, 1, 8)), (1, (ROWS, MAX_UNIT, 64)))
    return [default(traits, device), *(_fitted(local, shape, traits, device) for local, shape in plain)]


def _fills(device: Device, traits: Traits, item_bytes: int) -> bool:
    return traits.written >= item_bytes * device.compute_units * _BUSY_ITEMS


def _gpu_default(traits: Traits, device: Device) -> tuple[int, Shape]:
    """The local size and the shape for a large problem."""
    unit, many = traits.unit, traits.inputs > 4
    if not traits.inputs:
        return 256, (COLUMNS, unit, 8 if unit == 1 else 1)
    if _is_narrow_window(traits):
        if unit == 1 and traits.line > 4 * SECTOR:
            return 256, (COLUMNS, 4, 12)
        if unit >= 8:
            return 256, (COLUMNS, unit if traits.line <= SECTOR else MAX_UNIT, 1)
        steps = 16 if unit == 1 else 4
        return 512, (COLUMNS, unit, steps if traits.line < 2 * SECTOR else 2 * steps)
    if BITS in traits.layouts:
        if _runs(ROW_BROADCAST, traits, device) and traits.row >= _MIN_BROADCAST_ROW:
            return 128, (ROW_BROADCAST, MAX_UNIT, 12)
        return (128, (BITS, MAX_UNIT, 16)) if traits.broadcasts == 2 else (64, (BITS, MAX_UNIT, 4))
    if _runs(TILES, traits, device) and traits.row <= _MAX_TILE_ROW and (unit < 4 or many):
        is_light = traits.row <= 128 and not many and not traits.requantizes
        return (128, (TILES, TILE_WORD, 16)) if is_light else (256, (TILES, TILE_WORD, 32))
    if unit >= 4:
        if traits.requantizes or (many and traits.run < _LONG):
            return 128, (COLUMNS, 8, 12)
        return 128, (COLUMNS, MAX_UNIT if unit < MAX_UNIT else 8, 4)
    if _runs(SHIFTS, traits, device) and traits.run >= _LONG * (1 + many) and traits.line >= 2 * _LONG:
        return 128, (SHIFTS, MAX_UNIT, 6 if traits.requantizes else 3)
    if traits.line < traits.written:
        return 256, (COLUMNS, 8, 12 if unit == 1 else 4)
    return 128, (COLUMNS, unit * (8 if traits.inputs == 1 else 4), 24 // unit)


def _may_stream(traits: Traits) -> bool:
    return traits.written >= _STREAMED_BYTES and traits.inputs > 0 and traits.run >= _LONG


def _is_narrow_window(traits: Traits) -> bool:
    return traits.line < min(_LONG, traits.written)


def borrow(neighbours: Iterable[Config], traits: Traits, device: Device) -> Config | None:
    """On a GPU, another layout or a very different share of work usually costs more than a neighbour can gain."""
    usual = default(traits, device)
    share = usual["VEC"] * usual["STEPS"]
    for config in filter(None, (adapt(each, traits, device) for each in neighbours)):
        if config["LAYOUT"] == STREAMS != usual["LAYOUT"]:
            continue
        ratio = config["VEC"] * config["STEPS"] / share
        is_alike = (config["LAYOUT"], config["VEC"]) == (usual["LAYOUT"], usual["VEC"]) and 1 / 2 < ratio < 2
        # A problem that leaves the device idle takes as long as its longest work-item.
        if device.kind == "cpu" or is_alike or (ratio <= 1 and not _fills(device, traits, share)):
            return config
    return None


def space(traits: Traits, device: Device) -> Space:
    if device.kind == "cpu":
        tiles = [tile for tile in (2**13, 2**15, 2**17, 2**19) if tile <= max(2 * traits.written, 2**15)]
        chosen = [(1, (ROWS, vector, tile // vector)) for vector in (32, 64) for tile in tiles]
        chosen += [(4, (ROWS, 64, tile // 64)) for tile in tiles[:2]]
        chosen += [(1, (STREAMS, 64, tile // 64)) for tile in tiles[1:] if _may_stream(traits)]
    else:
        # Large groups keep sparse stores in order.
        sizes = (128, 256, 512, 1024) if traits.inputs and _is_narrow_window(traits) else (64, 128, 256, 512)
        chosen = [
            (local, (layout, vector, steps))
            for layout, vector, steps in _gpu_shapes(traits)
            if steps == 1 or traits.written >= 32 * vector * steps * device.compute_units
            for local in sizes
        ]
    return Space.of(_fitted(local, shape, traits, device) for local, shape in chosen)


def _gpu_shapes(traits: Traits) -> Iterator[Shape]:
    """Each layout and VEC costs a build."""
    unit, is_narrow = traits.unit, traits.line < _LONG
    if is_narrow or unit >= 4 or BITS not in traits.layouts:
        narrowest = min(unit, 8) if is_narrow else 4 if unit < 4 else 8
        # Locating many lanes pays off only over many steps.
        longest = 64 if unit < 4 else 16
        for vector in (1, 2, 4, 8, 16):
            if min(narrowest, traits.widest_word) <= vector <= traits.widest_word:
                yield from ((COLUMNS, vector, steps) for steps in _COLUMN_STEPS if steps <= longest)
    for layout, vector, counts, is_worth_it in (
        (SHIFTS, MAX_UNIT, (1, 2, 3, 4, 6, 8), traits.run >= _LONG // 3),
        (TILES, TILE_WORD, (4, 8, 16, 32, 64), unit < 4 or traits.inputs > 4),
        (BITS, MAX_UNIT, (1, 2, 4, 8, 16, 32, 64), traits.line >= MAX_UNIT),
        (ROW_BROADCAST, MAX_UNIT, (2, 6, 12, 16, 24, 32), True),
    ):
        if layout in traits.layouts and is_worth_it:
            yield from ((layout, vector, steps) for steps in counts)


def adapt(config: Config, traits: Traits, device: Device) -> Config | None:
    layout, vector, steps = (config.params.get(name) for name in ("LAYOUT", "VEC", "STEPS"))
    if layout not in (*LAYOUTS, STREAMS) or not isinstance(vector, int) or not isinstance(steps, int):
        return None
    local = math.prod(config.local_size or default(traits, device).local_size or ())
    return _fitted(local, (str(layout), vector, steps), traits, device)


def require(config: Config, traits: Traits, device: Device) -> Config:
    adapted = adapt(config, traits, device)
    if adapted is None:
        raise InputError(
            f"a built-in operator cannot run the config {config}; "
            f"give it a LAYOUT ({', '.join(LAYOUTS)}, {STREAMS}), and whole numbers for VEC and STEPS"
        )
    return adapted


def _fitted(local: int, shape: Shape, traits: Traits, device: Device) -> Config:
    """The valid config that is most like this one."""
    layout, vector, steps = shape
    if layout == STREAMS:
        rows = _fitted(local, (ROWS, vector, steps), traits, device)
        return Config(rows.local_size, {**rows.params, "LAYOUT": STREAMS if traits.inputs else ROWS})
    if not _runs(layout, traits, device):
        _, (layout, vector, steps) = _gpu_default(traits, device)
    words = {ROWS: (16, 64), COLUMNS: (1, traits.widest_word), TILES: (TILE_WORD, TILE_WORD)}
    narrowest, widest = words.get(layout, (MAX_UNIT, MAX_UNIT))
    vector = 1 << (min(max(vector, narrowest), widest).bit_length() - 1)
    local = max(min(local, device.max_group_size, device.max_local_size[0]), 1)
    steps = min(max(steps, 1), _MAX_ROW_STEPS if layout == ROWS else _MAX_STEPS)
    return Config((local,), {"LAYOUT": layout, "VEC": vector, "STEPS": steps})


def _runs(layout: str, traits: Traits, device: Device) -> bool:
    if layout == TILES:
        return TILES in traits.layouts and 16 * traits.row <= tile_bytes(device)
    scratch = {ROW_BROADCAST: _MAX_ROW_BROADCAST_BYTES, SHIFTS: 4 * device.max_group_size}.get(layout)
    return layout in traits.layouts and (scratch is None or scratch + SPARE_LOCAL_BYTES <= device.local_memory)
