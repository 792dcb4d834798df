"""The configs of the built-in operators: which are valid, which are worth a trial, and the default.

A config has a one-dimensional local size and three parameters. LAYOUT names the header in kernels/ that shares out
the work, VEC is the bytes in one store, and a work-item makes about STEPS stores.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.space import Space
from lwstune.operators.grid import MAX_UNIT
from lwstune.operators.schedule import COLUMNS, LAYOUTS, MAX_TILE_BYTES, ROWS, SHIFTS, TILE_WORD, TILES
from lwstune.operators.traits import Traits

Shape = tuple[str, int, int]  # LAYOUT, VEC and STEPS

_MAX_STEPS = {ROWS: 2**16, COLUMNS: 256, SHIFTS: 256, TILES: 256}
# Local memory beside a layout's own: requantization tables, and what the driver keeps for itself.
_SPARE_LOCAL_BYTES = 8192
# Work-items that one compute unit of a GPU needs, to hide the wait for memory.
_BUSY_ITEMS = 512
# Shorter runs have too many seams for the shifts layout, and shorter lines are mostly partial sectors.
_LONG = 192


def default(traits: Traits, device: Device) -> Config:
    if device.kind == "cpu":
        return _fitted(1, (ROWS, 64, 2048 if traits.written > 2**22 else 512), traits, device)
    layout, vector, steps = _gpu_default(traits, device)
    while steps > 4 and traits.written < vector * steps * device.compute_units * _BUSY_ITEMS:
        steps //= 2
    return _fitted(256 if layout == TILES else 128, (layout, vector, steps), traits, device)


def _gpu_default(traits: Traits, device: Device) -> Shape:
    """For a large problem."""
    if not traits.inputs:
        return COLUMNS, traits.unit, 4 if traits.unit == 1 else 1
    if traits.line < min(_LONG, traits.written):
        return COLUMNS, traits.unit, max(16 // traits.unit, 2)
    if traits.broadcasts:
        return (COLUMNS, 4, 32) if traits.unit < 4 else (COLUMNS, 8, 8)
    if traits.unit >= 4:
        return COLUMNS, MAX_UNIT if traits.unit < MAX_UNIT else 8, 4
    if traits.run >= _LONG and _runs(SHIFTS, traits, device):
        return SHIFTS, MAX_UNIT, 4
    if _runs(TILES, traits, device):
        return TILES, TILE_WORD, 32 if traits.inputs > 4 else 16
    return COLUMNS, 8, 32 // traits.unit


def space(traits: Traits, device: Device) -> Space:
    if device.kind == "cpu":
        tiles = [tile for tile in (2**13, 2**15, 2**17, 2**19) if tile <= max(2 * traits.written, 2**15)]
        chosen = [(1, (ROWS, vector, tile // vector)) for vector in (32, 64) for tile in tiles]
        chosen += [(4, (ROWS, 64, tile // 64)) for tile in tiles[:2]]
    else:
        chosen = [
            (local, (layout, vector, steps))
            for layout, vector, steps in _gpu_shapes(traits)
            if steps == 1 or traits.written >= 32 * vector * steps * device.compute_units
            for local in (64, 128, 256, 512)
        ]
    return Space.of(_fitted(local, shape, traits, device) for local, shape in chosen)


def _gpu_shapes(traits: Traits) -> Iterator[Shape]:
    narrowest = traits.unit if traits.line < _LONG else 4
    # Locating many lanes pays off only over many steps.
    longest = 128 if traits.broadcasts else 64 if traits.unit < 4 else 16
    for vector in (1, 2, 4, 8, 16):
        if min(narrowest, 8) <= vector <= traits.widest_word and 2 * vector >= traits.unit:
            yield from ((COLUMNS, vector, steps) for steps in (1, 2, 4, 8, 16, 32, 64, 128) if steps <= longest)
    if SHIFTS in traits.layouts and traits.run >= _LONG // 3:
        yield from ((SHIFTS, MAX_UNIT, steps) for steps in (1, 2, 4, 8, 16))
    if TILES in traits.layouts:
        yield from ((TILES, TILE_WORD, steps) for steps in (4, 8, 16, 32, 64))


def adapt(config: Config, traits: Traits, device: Device) -> Config | None:
    layout, vector, steps = (config.params.get(name) for name in ("LAYOUT", "VEC", "STEPS"))
    if layout not in LAYOUTS or not isinstance(vector, int) or not isinstance(steps, int):
        return None
    local = math.prod(config.local_size or default(traits, device).local_size or ())
    return _fitted(local, (str(layout), vector, steps), traits, device)


def require(config: Config, traits: Traits, device: Device) -> Config:
    adapted = adapt(config, traits, device)
    if adapted is None:
        raise InputError(
            f"a built-in operator cannot run the config {config}; "
            f"give it a LAYOUT ({', '.join(LAYOUTS)}), and whole numbers for VEC and STEPS"
        )
    return adapted


def _fitted(local: int, shape: Shape, traits: Traits, device: Device) -> Config:
    """The valid config that is most like this one."""
    layout, vector, steps = shape
    if not _runs(layout, traits, device):
        layout, vector, steps = _gpu_default(traits, device)
    narrowest, widest = {ROWS: (16, 64), SHIFTS: (MAX_UNIT,) * 2, TILES: (TILE_WORD,) * 2}.get(
        layout, (1, traits.widest_word)
    )
    vector = 1 << (min(max(vector, narrowest), widest).bit_length() - 1)
    local = max(min(local, device.max_group_size, device.max_local_size[0]), 1)
    return Config((local,), {"LAYOUT": layout, "VEC": vector, "STEPS": min(max(steps, 1), _MAX_STEPS[layout])})


def _runs(layout: str, traits: Traits, device: Device) -> bool:
    scratch = {TILES: MAX_TILE_BYTES, SHIFTS: 4 * device.max_group_size}.get(layout)
    return layout in traits.layouts and (scratch is None or scratch + _SPARE_LOCAL_BYTES <= device.local_memory)
