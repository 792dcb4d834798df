"""Concatenate any number of arrays along any axis, with optional requantization."""

from __future__ import annotations

import math
import numbers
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
from lwstune.operators import naming, quantization
from lwstune.operators.checks import TYPE_NAMES, common_type, output_view
from lwstune.operators.grid import Axis, Bytes, axes_of, merged
from lwstune.operators.segments import TABLE_BYTES, Segments, starts_of
from lwstune.operators.view import View

EXAMPLE = "concatenate_width_x2_f32_501_64_523_64"
PATTERN = (
    rf"concatenate_width_x{naming.NUMBER}_{naming.TYPE}(?P<sizes>(?:_{naming.NUMBER}_{naming.NUMBER})++)"
    rf"(?:_inner(?P<inner>{naming.LIST}))?(?:_outer(?P<outer>{naming.LIST}))?(?P<requant>_requant)?{naming.PLACEMENTS}"
)

# The numbers of inputs that the kernel is built for.
_SLOTS = (2, 4, 8, 16)


@dataclass(frozen=True)
class Concatenate(Segments):
    kernel = "concatenate"

    axis: int

    @cached_property
    def _present(self) -> list[int]:
        """The numbers of the inputs that add something."""
        return [number for number, view in enumerate(self.inputs) if view.shape[self.axis]] or [0]

    def name(self) -> str:
        views, axes = self._joined(self._present, self.output)
        axes = merged(axes)
        joined = next(number for number, axis in enumerate(axes) if axis.cuts)
        inner, outer = [axis.extent for axis in axes[:joined]], [axis.extent for axis in axes[joined + 1 :]]
        cuts, total = axes[joined].cuts, axes[joined].extent
        widths = [end - start for start, end in zip(cuts, (*cuts[1:], total), strict=True)]
        height = math.prod(outer)
        return (
            f"concatenate_width_x{len(widths)}_{TYPE_NAMES[self.output.dtype]}"
            + "".join([f"_{width}_{height}" for width in widths])
            + (f"_inner{naming.list_text(inner)}" if inner else "")
            + (f"_outer{naming.list_text(outer)}" if len(outer) > 1 else "")
            + self._requantized_text()
            + naming.placements_text(views, axes, [[*inner, width, *outer] for width in (*widths, total)])
        )

    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        windows = np.split(out, starts_of([view.shape[self.axis] for view in self.inputs])[1:], self.axis)
        for number, (source, window) in enumerate(zip(inputs, windows, strict=True)):
            self._assign(number, source, window)

    def byte_axes(self) -> Bytes:
        return Bytes.of(*self._joined(self._present, self.output))

    def _joined(self, numbers: Sequence[int], out: View) -> tuple[tuple[View, ...], list[Axis]]:
        views = (*[self.inputs[number] for number in numbers], out)
        axes = axes_of(views)
        joined = len(axes) - 1 - self.axis
        axes[joined] = axes[joined]._replace(cuts=starts_of([view.shape[self.axis] for view in views[:-1]]))
        return views, axes

    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        # A launch takes as many inputs as the device has room for.
        for most in (*_SLOTS[::-1], 1):
            if self.requantization and most > 1 and most * TABLE_BYTES > device.local_memory:
                continue
            launches = self._launches_of(most, config, device)
            if all(_parameter_bytes(launch, device) <= device.max_parameter_size for launch in launches):
                break
        return launches

    def _launches_of(self, most: int, config: Config, device: Device) -> tuple[Launch, ...]:
        launches, start = [], 0
        for first in range(0, len(self._present), most):
            numbers = self._present[first : first + most]
            length = sum(self.inputs[number].shape[self.axis] for number in numbers)
            whole = len(numbers) == len(self._present)
            work = (
                self.work if whole else Bytes.of(*self._joined(numbers, self.output.window(self.axis, start, length)))
            )
            slots = min(most, next(slots for slots in _SLOTS if slots >= len(numbers)))
            launches.append(self._launch(work, numbers, slots, config, device))
            start += length
        return tuple(launches)


def plan(
    inputs: tuple[View, ...], out: View | None, axis: Any = 0, quant: Any = None, out_quant: Any = None
) -> Concatenate:
    if not inputs:
        raise InputError("concatenate got no arrays; give it at least one")
    dtype = common_type("concatenate", inputs)
    shape = inputs[0].shape
    if not isinstance(axis, numbers.Integral) or not -len(shape) <= int(axis) < len(shape):
        raise InputError(f"arrays of shape {shape} have no axis {axis!r}; name one of their {len(shape)} axes")
    axis = int(axis) % len(shape)
    before, after = shape[:axis], shape[axis + 1 :]
    for view in inputs:
        if len(view.shape) != len(shape) or view.shape[:axis] != before or view.shape[axis + 1 :] != after:
            raise InputError(
                f"cannot concatenate the shapes {shape} and {view.shape} along axis {axis}; all other axes must match"
            )
    output = output_view("concatenate", out, dtype, (*before, sum(view.shape[axis] for view in inputs), *after))
    return Concatenate(inputs, output, quantization.requantization(dtype, len(inputs), quant, out_quant), axis)


def from_id(match: re.Match[str]) -> Concatenate:
    sizes = naming.numbers(match["sizes"][1:])
    widths, height = sizes[::2], sizes[1]
    if set(sizes[1::2]) != {height}:
        raise InputError("its inputs differ in height; give them all the same")
    inner, outer = naming.numbers(match["inner"]), naming.numbers(match["outer"]) or [height] * (height != 1)
    *inputs, out = naming.read_views(match, [[*inner, width, *outer] for width in (*widths, sum(widths))])
    return plan(tuple(inputs), out, len(outer), *(quantization.example(len(widths)) if match["requant"] else ()))


def _parameter_bytes(launch: Launch, device: Device) -> int:
    pointer = device.address_bits // 8
    return sum(-(-len(each) // 8) * 8 if isinstance(each, bytes) else pointer for each in launch.arguments)
