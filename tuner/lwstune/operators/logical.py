"""Logical AND and OR of two arrays of bytes, with broadcasting."""

from __future__ import annotations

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
from lwstune.operators.broadcast_runs import broadcast_run_fields
from lwstune.operators.checks import TYPE_NAMES, common_type, output_view
from lwstune.operators.grid import Bytes, axes_of
from lwstune.operators.operation import Operation, local_size, scheduled
from lwstune.operators.schedule import BITS, ROW_BROADCAST
from lwstune.operators.traits import row_operand
from lwstune.operators.view import View

EXAMPLE = "elementwise_operation_AND_u8_1024_768"
PATTERN = rf"elementwise_operation_(?P<operation>AND|OR)_{naming.TYPE}_{naming.SIZES}{naming.PLACEMENTS}"

_FUNCTIONS = {"and": np.logical_and, "or": np.logical_or}


@dataclass(frozen=True)
class Logical(Operation):
    kernel = "logical"
    elementwise = True

    operation: str

    @cached_property
    def _views(self) -> tuple[View, ...]:
        return (*[_broadcast(view, self.output.shape) for view in self.inputs], self.output)

    def name(self) -> str:
        axes = naming.width_and_outer(axes_of(self._views))
        sizes = naming.sizes_text([axis.extent for axis in axes])
        placements = naming.placements_text(self._views, axes)
        return f"elementwise_operation_{self.operation.upper()}_{TYPE_NAMES[self.output.dtype]}_{sizes}{placements}"

    def features(self) -> tuple[float, ...]:
        return (2.0 * self.bytes_moved / max(self.output.nbytes, 1),)

    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        _FUNCTIONS[self.operation](inputs[0], inputs[1], out=out.view(np.bool_))

    def byte_axes(self) -> Bytes:
        axes = sorted(axes_of(self._views), key=lambda axis: abs(axis.strides[-1]))
        return Bytes.of(self._views, axes, truths=True)

    def _noise(self, seed: int, size: int) -> NDArray[np.uint8]:
        noise = super()._noise(seed, size)
        return np.where(noise % 3, noise, np.uint8(0))

    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        schedule = scheduled(self.work, config, device)
        operands = [0, 1]
        if schedule.layout == ROW_BROADCAST and row_operand(self.work) == 1:
            operands.reverse()
        fields = []
        for operand in operands:
            view = self.inputs[operand]
            repeats = self.work.axes[0].strides[operand] == 0
            aligned = ((view.offset - self.output.offset) | view.skew) % schedule.vector == 0
            mirrors = aligned and all(axis.strides[operand] == axis.strides[-1] for axis in self.work.axes)
            fields += [
                *schedule.placement(operand),
                repeats,
                mirrors,
                *broadcast_run_fields(schedule, operand, mirrors),
            ]
        fields.append(-1 if self.operation == "or" else 0)
        # With little to load, registers are better spent on sharing one look at the geometry among more steps.
        defines = {"BATCH": 8} if schedule.layout == BITS and self.traits.broadcasts == 2 else {}
        return (schedule.launch(self.kernel, local_size(config), fields, (2, *operands), **defines),)


def plan(inputs: tuple[View, ...], out: View | None, operation: str) -> Logical:
    operator = f"logical_{operation}"
    dtype = common_type(operator, inputs)
    if dtype.itemsize != 1:
        raise InputError(f"{operator} takes uint8, int8 and bool, not {dtype}; compare the arrays with 0 first")
    a, b = (view.shape for view in inputs)
    try:
        shape = a if a == b else np.broadcast_shapes(a, b)
    except ValueError:
        raise InputError(f"{operator} cannot broadcast the shapes {a} and {b}; each axis must match or be 1") from None
    return Logical(inputs, output_view(operator, out, dtype, shape), operation)


def from_id(match: re.Match[str]) -> Logical:
    a, b, out = naming.read_views(match, [naming.numbers(match["sizes"])] * 3)
    a, b = _unbroadcast(a), _unbroadcast(b)
    if np.broadcast_shapes(a.shape, b.shape) != out.shape:
        a = _broadcast(a, out.shape)
    return plan((a, b), out, match["operation"].lower())


def _broadcast(view: View, shape: tuple[int, ...]) -> View:
    if view.shape == shape:
        return view
    strides = [stride if extent != 1 else 0 for extent, stride in zip(view.shape, view.strides, strict=True)]
    return view._replace(shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))


def _unbroadcast(view: View) -> View:
    shape = [extent if stride else 1 for extent, stride in zip(view.shape, view.strides, strict=True)]
    return view._replace(shape=tuple(shape))
