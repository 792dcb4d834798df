"""Requantization of u8 and s8: its arguments, its reference and what its kernel needs."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import InputError

# Within these, no step of the kernel's exact division overflows or needs denormal numbers, which devices may lack.
MIN_SCALE, MAX_SCALE = 1e-15, 1e15
MAX_ZERO_POINT = 2**16


class Quantization(NamedTuple):
    scale: float
    zero_point: int

    @property
    def fields(self) -> list[int]:
        return [_bits(self.scale), _bits(self.zero_point)]


class Requantization(NamedTuple):
    inputs: tuple[Quantization, ...]
    output: Quantization

    def table(self, number: int, dtype: np.dtype[Any]) -> NDArray[np.uint8]:
        """The answer for each byte of one input, by Arm Compute Library's formula."""
        scale, zero_point = map(np.float32, self.inputs[number])
        out_scale, out_zero_point = map(np.float32, self.output)
        levels = np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)
        rounded = np.rint((levels - zero_point) * scale / out_scale + out_zero_point)
        table: NDArray[np.uint8] = rounded.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype).view(np.uint8)
        return table

    def output_fields(self, dtype: np.dtype[Any]) -> list[int]:
        """The kernel's Rescaling."""
        return [*self.output.fields, _bits(1 / self.output.scale), int(dtype.kind == "i")]


def requantization(dtype: np.dtype[Any], count: int, quant: Any, out_quant: Any) -> Requantization | None:
    """Checks the quantizations of `count` inputs and their output. None means that no value changes."""
    if quant is None and out_quant is None:
        return None
    if quant is None or out_quant is None:
        raise InputError("requantizing needs both quant and out_quant; give both or neither")
    if dtype.kind not in "iu" or dtype.itemsize != 1:
        raise InputError(f"only uint8 and int8 can be requantized, not {dtype}; leave out quant and out_quant")
    if not _has_length(quant, count):
        raise InputError(f"quant must list one (scale, zero_point) for each of the {count} inputs; got {quant!r}")
    inputs, output = tuple(map(_checked, quant)), _checked(out_quant)
    return Requantization(inputs, output) if any(each != output for each in inputs) else None


def example(count: int) -> tuple[list[Quantization], Quantization]:
    """Quantizations to tune with. They give ties and saturate."""
    return [Quantization(0.05 * (1 + number % 5), 3 + number % 7) for number in range(count)], Quantization(0.1, 11)


def _has_length(given: Any, length: int) -> bool:
    return (isinstance(given, Sequence) or np.ndim(given) > 0) and len(given) == length


def _checked(given: Any) -> Quantization:
    if _has_length(given, 2) and all(isinstance(number, numbers.Real) for number in given):
        scale, zero_point = (number.item() if isinstance(number, np.generic) else number for number in given)
        if MIN_SCALE <= scale <= MAX_SCALE and abs(zero_point) <= MAX_ZERO_POINT and zero_point == int(zero_point):
            return Quantization(float(np.float32(scale)), int(zero_point))
    raise InputError(
        f"a quantization is (scale, zero_point), with a scale from {MIN_SCALE:g} to {MAX_SCALE:g} and a whole "
        f"zero point within {MAX_ZERO_POINT} of 0; got {given!r}"
    )


def _bits(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")
