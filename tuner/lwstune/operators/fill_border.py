"""Fill the frame of every plane in place, with a constant or with copies of the nearest inner elements."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.operators import naming
from lwstune.operators.checks import TYPE_NAMES, amounts, check_mode, common_type, element_bytes, output_view
from lwstune.operators.grid import MAX_UNIT, Axis, Bytes, UnitGrid, axes_of, merged
from lwstune.operators.operation import Operation, local_size, pattern
from lwstune.operators.pad import fill_margins
from lwstune.operators.schedule import ROWS, by_columns, by_rows
from lwstune.operators.traits import NO_WORK, Traits
from lwstune.operators.view import View

EXAMPLE = "fill_image_borders_constant_f16_80_126_constant"
PATTERN = (
    rf"fill_image_borders_(?P<mode>constant|replicate)_{naming.TYPE}_(?P<width>{naming.NUMBER})"
    rf"_(?P<height>{naming.NUMBER})_(?P=mode)(?:_planes(?P<planes>{naming.LIST}))?"
    rf"(?:_border(?P<border>{naming.NUMBER}(?:x{naming.NUMBER}){{3}}))?{naming.PLACEMENTS}"
)

# What a CPU fetches for each row, however little of it is border.
_CACHE_LINE = 64


@dataclass(frozen=True)
class FillBorder(Operation):
    kernel = "fill_border"

    border: tuple[int, int, int, int]  # top, right, bottom, left
    mode: str
    value: bytes

    @cached_property
    def _axes(self) -> list[Axis]:
        """Columns, rows and planes."""
        columns, rows, *planes = axes_of((self.output,))
        return [columns, rows, *merged(planes)]

    @property
    def _inner(self) -> tuple[int, int]:
        top, right, bottom, left = self.border
        return self.output.shape[-2] - top - bottom, self.output.shape[-1] - left - right

    @property
    def _frame_bytes(self) -> int:
        return (math.prod(self.output.shape[-2:]) - math.prod(self._inner)) * self.output.dtype.itemsize

    @property
    def bytes_moved(self) -> int:
        return self._frame_bytes * math.prod(self.output.shape[:-2]) * (2 if self.mode == "replicate" else 1)

    def name(self) -> str:
        height, width = self._inner
        planes = [axis.extent for axis in self._axes[2:]]
        return (
            f"fill_image_borders_{self.mode}_{TYPE_NAMES[self.output.dtype]}_{width}_{height}_{self.mode}"
            + (f"_planes{naming.list_text(planes)}" if planes else "")
            + (f"_border{naming.list_text(self.border)}" if self.border != (1, 1, 1, 1) else "")
            + naming.placements_text((self.output,), self._axes)
        )

    def features(self) -> tuple[float, ...]:
        planes = math.prod(self.output.shape[:-2])
        return math.log2(min(max(planes, 1), 64)), 2.0 * (self.mode == "replicate")

    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        top, right, bottom, left = self.border
        fill_margins(out, ((top, bottom), (left, right)), self.mode, self.value)

    def _spoil(self, out: NDArray[Any], answer: NDArray[Any]) -> None:
        (top, _, _, left), (height, width) = self.border, self._inner
        inner = np.s_[..., top : top + height, left : left + width]
        super()._spoil(out, answer)
        out[inner] = answer[inner]

    def byte_axes(self) -> Bytes:
        """The bytes of a cell, the cells of a frame, and the planes. The kernel places the cells itself."""
        columns, rows, *planes = self._axes
        _, right, _, left = self.border
        cell = itemsize = self.output.dtype.itemsize
        aligned = math.gcd(MAX_UNIT, self.output.address, *[axis.strides[0] for axis in (rows, *planes)])
        if columns.strides[0] == itemsize and (self.mode == "constant" or left == right == 0):
            cell = max(itemsize, math.gcd(aligned, itemsize * math.gcd(columns.extent, left, right)))
        else:
            aligned = math.gcd(aligned, columns.strides[0])
        axes = (Axis(cell, (1,)), Axis(self._frame_bytes // cell, (0,)), *planes)
        return Bytes((self.output,), axes, math.gcd(cell, aligned))

    @cached_property
    def traits(self) -> Traits:
        if not self.bytes_moved:
            return NO_WORK
        unit = self.work.widest_unit
        return Traits(math.prod(axis.extent for axis in self.work.axes), unit, unit, unit, unit, inputs=0)

    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        columns, rows, *planes = self._axes
        itemsize, vector, steps = self.output.dtype.itemsize, config["VEC"], config["STEPS"]
        if config["LAYOUT"] == ROWS:
            cell = itemsize
            grid = UnitGrid(
                (self.output,), (Axis(1, (0,)), Axis(rows.extent, (0,)), *planes), cell, 1, first_step_axis=1
            )
            row_bytes = max(self._frame_bytes // rows.extent, _CACHE_LINE)
            schedule = by_rows(grid, vector, max(vector * steps // row_bytes, 1) * cell)
        else:
            cell = self.work.axes[0].extent
            axes = (Axis(cell // vector, (vector,)), *self.work.axes[1:])
            grid = UnitGrid((self.output,), axes, vector, 1, first_step_axis=2)
            # Replicating reads the sectors that it writes anyway.
            schedule = by_columns(grid, vector, steps, local_size(config)[0], fetch_edges=self.mode == "constant")
        top, right, _, left = self.border
        width, left, right = (count * itemsize // cell for count in (columns.extent, left, right))
        fields = [
            *schedule.divisor(width),
            *schedule.divisor(left + right),
            *(rows.extent, top, left, self._inner[0], width - left - right),
            *(rows.strides[0], columns.strides[0] * cell // itemsize),
            self.mode == "replicate",
            *pattern(self.value),
        ]
        return (schedule.launch(self.kernel, local_size(config), fields, (0,)),)


def plan(inputs: tuple[View, ...], out: View, border: Any, mode: Any = "constant", value: Any = 0) -> FillBorder:
    dtype = common_type("fill_border", (out,))
    mode = check_mode("fill_border", mode)
    if len(out.shape) < 2:
        raise InputError(f"fill_border needs planes, and the shape {out.shape} has none; give it at least two axes")
    top, right, bottom, left = amounts(border, (4,), "border must be n or (top, right, bottom, left)")
    height, width = out.shape[-2:]
    kept = int(mode == "replicate" and out.size > 0)
    if top + bottom + kept > height or left + right + kept > width:
        raise InputError(
            f"the border {(top, right, bottom, left)} {'leaves nothing to replicate in' if kept else 'does not fit'} "
            f"planes of shape {(height, width)}; pass the whole array, border included"
        )
    output = output_view("fill_border", out, dtype, out.shape)
    return FillBorder(inputs, output, (top, right, bottom, left), mode, element_bytes(value, dtype))


def from_id(match: re.Match[str]) -> FillBorder:
    top, right, bottom, left = border = naming.numbers(match["border"]) or [1] * 4
    plane = [left + int(match["width"]) + right, top + int(match["height"]) + bottom]
    (out,) = naming.read_views(match, [plane + naming.numbers(match["planes"])])
    return plan((), out, border, match["mode"], 1)
