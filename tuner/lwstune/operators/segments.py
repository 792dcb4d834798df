"""An output made of inputs side by side along one axis, which is what copy and concatenate both write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.operators.grid import Bytes
from lwstune.operators.operation import Operation, local_size, scheduled
from lwstune.operators.quantization import Requantization
from lwstune.operators.traits import Traits

TABLE_BYTES = 256


@dataclass(frozen=True)
class Segments(Operation):
    requantization: Requantization | None

    @cached_property
    def traits(self) -> Traits:
        return super().traits._replace(requantizes=bool(self.requantization))

    def features(self) -> tuple[float, ...]:
        return (4.0 * bool(self.requantization),)

    def _requantized_text(self) -> str:
        return "_requant" if self.requantization else ""

    def _assign(self, number: int, source: NDArray[Any], out: NDArray[Any]) -> None:
        if self.requantization is None:
            np.copyto(out, source)
        else:
            out[...] = self.requantization.table(number, self.output.dtype)[source]

    def _launch(self, work: Bytes, numbers: Sequence[int], slots: int, config: Config, device: Device) -> Launch:
        """One launch for the inputs with these numbers, by a kernel that has `slots` of them."""
        schedule = scheduled(work, config, device)
        grid = schedule.grid
        joined = next((number for number, axis in enumerate(grid.axes) if axis.cuts), 0)
        slab, axis = grid.slab(joined), grid.axes[joined]
        fields = [joined, *schedule.divisor(slab * axis.extent)]
        if self.requantization:
            fields += [len(numbers), *self.requantization.output_fields(self.output.dtype)]
        starts = axis.cuts or (0,)
        segments = []
        for operand, (number, start, end) in enumerate(zip(numbers, starts, (*starts[1:], axis.extent), strict=True)):
            segments.append([end * slab, *schedule.placement(operand, [0] * joined + [start])])
            if self.requantization:
                segments[-1] += self.requantization.inputs[number].fields
        spare = slots - len(numbers)
        fields += [field for segment in segments + segments[-1:] * spare for field in segment]
        buffers = [len(self.inputs), *numbers, *[numbers[-1]] * spare]
        requantize = int(bool(self.requantization))
        return schedule.launch(self.kernel, local_size(config), fields, buffers, SLOTS=slots, REQUANTIZE=requantize)


def starts_of(lengths: Sequence[int]) -> tuple[int, ...]:
    return tuple(accumulate(lengths[:-1], initial=0))
