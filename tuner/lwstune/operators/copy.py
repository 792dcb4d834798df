"""Copy from one view to another, with optional requantization."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.operators import naming, quantization
from lwstune.operators.checks import TYPE_NAMES, common_type, output_view
from lwstune.operators.grid import Bytes, axes_of
from lwstune.operators.segments import Segments
from lwstune.operators.view import View

EXAMPLE = "copy_f32_1021_768"
PATTERN = rf"copy_{naming.TYPE}_{naming.SIZES}(?P<requant>_requant)?{naming.PLACEMENTS}"


@dataclass(frozen=True)
class Copy(Segments):
    kernel = "copy"
    elementwise = True

    def name(self) -> str:
        views = (*self.inputs, self.output)
        axes = naming.width_and_outer(axes_of(views))
        sizes = naming.sizes_text([axis.extent for axis in axes])
        placements = naming.placements_text(views, axes)
        return f"copy_{TYPE_NAMES[self.output.dtype]}_{sizes}{self._requantized_text()}{placements}"

    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        self._assign(0, inputs[0], out)

    def byte_axes(self) -> Bytes:
        views = (*self.inputs, self.output)
        return Bytes.of(views, sorted(axes_of(views), key=lambda axis: abs(axis.strides[-1])))

    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        return (self._launch(self.work, [0], 1, config, device),)


def plan(inputs: tuple[View, ...], out: View | None, quant: Any = None, out_quant: Any = None) -> Copy:
    dtype = common_type("copy", inputs)
    requantization = quantization.requantization(dtype, 1, None if quant is None else [quant], out_quant)
    return Copy(inputs, output_view("copy", out, dtype, inputs[0].shape), requantization)


def from_id(match: re.Match[str]) -> Copy:
    source, out = naming.read_views(match, [naming.numbers(match["sizes"])] * 2)
    (quant,), out_quant = quantization.example(1)
    return plan((source,), out, quant, out_quant) if match["requant"] else plan((source,), out)
