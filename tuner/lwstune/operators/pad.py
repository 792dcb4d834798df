"""Pad any axes with a constant or with copies of the edge."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.operators import naming
from lwstune.operators.checks import TYPE_NAMES, amounts, check_mode, common_type, element_bytes, output_view
from lwstune.operators.grid import Axis, Bytes, axes_of
from lwstune.operators.operation import Operation, local_size, pattern, scheduled
from lwstune.operators.view import View

EXAMPLE = "pad_constant_f32_56_56_64_add1x1x1x1"
PATTERN = (
    rf"pad_(?P<mode>constant|replicate)_{naming.TYPE}_{naming.SIZES}(?:_add(?P<add>{naming.LIST}))?{naming.PLACEMENTS}"
)


@dataclass(frozen=True)
class Pad(Operation):
    kernel = "pad"

    widths: tuple[tuple[int, int], ...]
    mode: str
    value: bytes

    def name(self) -> str:
        axes = naming.width_and_outer(self._axes(rigid=True))
        spans = [axis.cuts or (0, axis.extent) for axis in axes]
        extents = [end - start for start, end in spans]
        added = [(start, axis.extent - end) for axis, (start, end) in zip(axes, spans, strict=True)]
        while added and added[-1] == (0, 0):
            added.pop()
        return (
            f"pad_{self.mode}_{TYPE_NAMES[self.output.dtype]}_{naming.sizes_text(extents)}"
            + (f"_add{naming.list_text(amount for pair in added for amount in pair)}" if added else "")
            + naming.placements_text((*self.inputs, self.output), axes, [extents, [axis.extent for axis in axes]])
        )

    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        inner = [slice(before, extent - after) for extent, (before, after) in zip(out.shape, self.widths, strict=True)]
        out[tuple(inner)] = inputs[0]
        fill_margins(out, self.widths, self.mode, self.value)

    def byte_axes(self) -> Bytes:
        if not self.inputs[0].size:
            # The kernel reads nothing, so the input takes the output's place in the geometry.
            views = (self.output, self.output)
            return Bytes.of(views, axes_of(views))
        return Bytes.of((*self.inputs, self.output), self._axes(rigid=self.mode == "replicate"))

    def _axes(self, rigid: bool) -> list[Axis]:
        axes = axes_of((*self.inputs, self.output))
        for number, (before, after) in enumerate(self.widths[::-1]):
            if before or after:
                extent, strides, _, _ = axes[number]
                axes[number] = Axis(extent, strides, (before, extent - after), rigid)
        return axes

    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        schedule = scheduled(self.work, config, device)
        axes = schedule.grid.axes
        spans = [axis.cuts or (0, axis.extent) for axis in axes]
        if not self.inputs[0].size:
            spans[0] = (axes[0].extent, axes[0].extent + 1)  # no coordinate is inside
        slab = schedule.grid.slab(schedule.step_axis)
        fields = [
            *schedule.placement(0, [start for start, _ in spans]),
            *[coordinate for start, end in spans for coordinate in (start, end - 1)],
            *[coordinate * slab for coordinate in spans[schedule.step_axis]],
            self.mode == "replicate",
            *pattern(self.value),
        ]
        buffers = (1, 0 if self.inputs[0].size else 1)
        return (schedule.launch(self.kernel, local_size(config), fields, buffers),)


def fill_margins(array: NDArray[Any], widths: Sequence[tuple[int, int]], mode: str, value: bytes) -> None:
    """The reference for padding the last axes of `array` in place."""
    constant = np.frombuffer(value, array.dtype)[0]
    for axis, (before, after) in enumerate(widths, array.ndim - len(widths)):
        along = np.moveaxis(array, axis, 0)
        end = len(along) - after
        along[:before] = constant if mode == "constant" else along[before : before + 1].copy()
        along[end:] = constant if mode == "constant" else along[end - 1 : end].copy()


def plan(inputs: tuple[View, ...], out: View | None, pad_width: Any, mode: Any = "constant", value: Any = 0) -> Pad:
    dtype = common_type("pad", inputs)
    shape = inputs[0].shape
    mode = check_mode("pad", mode)
    advice = f"pad_width must be n, (before, after) or one such pair for each of the {len(shape)} axes"
    if isinstance(pad_width, dict):
        if not all(axis in range(-len(shape), len(shape)) for axis in pad_width):
            raise InputError(f"pad_width names the axes {list(pad_width)}, and the array has {len(shape)}")
        by_axis = {axis % len(shape): amounts(each, (1, 2), advice)[0] for axis, each in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(len(shape))]
    widths = tuple(map(tuple, amounts(pad_width, (len(shape), 2), advice)))
    if mode == "replicate" and any(extent == 0 and any(pair) for extent, pair in zip(shape, widths, strict=True)):
        raise InputError(f"an empty axis of the shape {shape} has no edge to replicate; use mode='constant'")
    padded = tuple(extent + sum(pair) for extent, pair in zip(shape, widths, strict=True))
    return Pad(inputs, output_view("pad", out, dtype, padded), widths, mode, element_bytes(value, dtype))


def from_id(match: re.Match[str]) -> Pad:
    extents = naming.numbers(match["sizes"])
    added = [*naming.numbers(match["add"]), *[0] * 2 * len(extents)]
    widths = [(added[2 * axis], added[2 * axis + 1]) for axis in range(len(extents))]
    padded = [extent + sum(pair) for extent, pair in zip(extents, widths, strict=True)]
    source, out = naming.read_views(match, [extents, padded])
    return plan((source,), out, widths[::-1], match["mode"], 1)
