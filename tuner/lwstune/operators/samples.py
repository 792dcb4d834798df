"""Small problems that run the same build of a kernel as a given launch does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lwstune.model.launch import Variant
from lwstune.operators import concatenate, copy, fill_border, logical, pad, quantization
from lwstune.operators.grid import MAX_UNIT
from lwstune.operators.operation import Operation
from lwstune.operators.schedule import LAYOUTS, ROW_BROADCAST, TILES
from lwstune.operators.view import View, dense

# In units. Both are odd, so no wider unit fits. Words span several short rows, and lie within long ones.
_WIDTHS = (13, 149)
# Enough for the work-items of a large group to make several steps each.
_BYTES = 40_000


def samples(variant: Variant) -> Iterator[Operation]:
    defines: dict[str, Any] = dict(variant.defines)
    layout, unit = LAYOUTS[defines["LAYOUT"] - 1], defines["UNIT"] or 1
    is_bytes = variant.entry == "logical" or defines.get("REQUANTIZE")
    dtype = np.dtype("u1" if is_bytes else f"u{min(unit, 8)}")
    for width in _WIDTHS:
        planes = () if layout == TILES else (2,) * (min(defines["AXES"], 5) - 2)
        rows = max(_BYTES // (math.prod(planes) * width * unit), 3) | 1
        shape = (*planes, rows, width * unit // dtype.itemsize)
        if variant.entry == "logical":
            yield from _logical(dtype, shape, layout == ROW_BROADCAST or "BATCH" in defines)
        elif variant.entry in ("copy", "concatenate"):
            yield _joined(variant.entry, dtype, shape, max(unit // dtype.itemsize, 1), defines)
        else:
            yield from _bordered(variant.entry, dtype, shape, max(unit // dtype.itemsize, 1))


def _logical(dtype: np.dtype[Any], shape: tuple[int, ...], broadcasts_both: bool) -> Iterator[Operation]:
    *planes, rows, width = shape
    whole, row, column = (_window(dtype, (*planes, *plane)) for plane in ((rows, width), (1, width), (rows, 1)))
    if broadcasts_both:
        yield logical.plan((row, column), None, "or")
        yield logical.plan((row, dense(dtype, (rows, width))), None, "and")
    else:
        yield logical.plan((whole, column), None, "or")
        yield logical.plan((whole, row), None, "and")


def _joined(
    kernel: str, dtype: np.dtype[Any], shape: Sequence[int], step: int, defines: Mapping[str, Any]
) -> Operation:
    *outer, width = shape
    count = defines["SLOTS"]
    quant, out_quant = quantization.example(count) if defines["REQUANTIZE"] else (None, None)
    if kernel == "copy":
        return copy.plan((_window(dtype, shape),), None, quant and quant[0], out_quant)
    place = dense if len(outer) == 1 else _window
    share = max(width // step // count, 1) | 1
    inputs = tuple(place(dtype, (*outer, (share + number % 2) * step)) for number in range(count))
    return concatenate.plan(inputs, None, -1, quant, out_quant)


def _bordered(kernel: str, dtype: np.dtype[Any], shape: Sequence[int], step: int) -> Iterator[Operation]:
    # Replicating moves single elements, unless it leaves the sides alone.
    for mode, side in (("constant", step), ("replicate", step if step == 1 else 0)):
        if kernel == "pad":
            widths = [*[(0, 0)] * (len(shape) - 2), (1, 1), (side, 2 * side)]
            yield pad.plan((_window(dtype, shape),), None, widths, mode, 7)
        else:
            yield fill_border.plan((), _window(dtype, shape), (1, side, 1, 2 * side), mode, 7)


def _window(dtype: np.dtype[Any], shape: Sequence[int]) -> View:
    """A gap after each row and plane keeps the axes from merging."""
    strides = [dtype.itemsize]
    for extent in shape[:0:-1]:
        strides.append(strides[-1] * extent + MAX_UNIT)
    return View(dtype, tuple(shape), tuple(strides[::-1]), 0)
