"""The libraries that the operator benchmark compares lwstune with. Each gets `out=` wherever it takes it."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np


class ArrayPeer:
    """NumPy, or CuPy with its copy of NumPy's interface. An operator returns its output."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.xp = import_module(name)
        self.boolean: Any = np.bool_

    def upload(self, array: np.ndarray) -> Any:
        return self.xp.array(array)

    def finish(self) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def copy(self, inputs: Sequence[Any], out: Any) -> Any:
        out[...] = inputs[0]
        return out

    def pad(self, inputs: Sequence[Any], out: Any, pad_width: Any, mode: str) -> Any:
        return self.xp.pad(inputs[0], pad_width, "edge" if mode == "replicate" else mode)

    def fill_border(self, inputs: Sequence[Any], out: Any, border: int, mode: str) -> Any:
        first, last = np.s_[border : border + 1], np.s_[-border - 1 : -border]
        out[..., :border], out[..., -border:] = out[..., first], out[..., last]
        out[..., :border, :], out[..., -border:, :] = out[..., first, :], out[..., last, :]
        return out

    def concatenate(self, inputs: Sequence[Any], out: Any, axis: int, quant: Any = None, out_quant: Any = None) -> Any:
        if quant:
            inputs = [self.requantized(*each, out_quant) for each in zip(inputs, quant, strict=True)]
        return self.xp.concatenate(inputs, axis, out=out)

    def requantized(self, array: Any, quant: Any, out_quant: Any) -> Any:
        (scale, zero), (out_scale, out_zero) = np.float32(quant), np.float32(out_quant)
        real = (array.astype(np.float32) - zero) * scale / out_scale + out_zero
        return self.xp.rint(real).clip(0, 255).astype(np.uint8)

    def logical_and(self, inputs: Sequence[Any], out: Any) -> Any:
        self.xp.logical_and(*inputs, out=out.view(self.boolean))
        return out

    def logical_or(self, inputs: Sequence[Any], out: Any) -> Any:
        self.xp.logical_or(*inputs, out=out.view(self.boolean))
        return out


class TorchPeer(ArrayPeer):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.boolean = self.xp.bool

    def upload(self, array: np.ndarray) -> Any:
        return self.xp.from_numpy(array).cuda()

    def finish(self) -> None:
        self.xp.cuda.synchronize()

    def pad(self, inputs: Sequence[Any], out: Any, pad_width: Any, mode: str) -> Any:
        _, rows, columns = pad_width
        return self.xp.nn.functional.pad(inputs[0], (*columns, *rows), mode)

    def requantized(self, array: Any, quant: Any, out_quant: Any) -> Any:
        # Dividing by a Python number multiplies by its reciprocal, which changes ties.
        out_scale = self.xp.full((), out_quant[0], device=array.device)
        real = array.float().sub_(quant[1]).mul_(quant[0]).div_(out_scale).add_(out_quant[1])
        return real.round_().clamp_(0, 255).byte()


def installed(on_gpu: bool) -> list[ArrayPeer]:
    if not on_gpu:
        return [ArrayPeer("numpy")]
    return [kind(name) for name, kind in (("torch", TorchPeer), ("cupy", ArrayPeer)) if find_spec(name)]
