"""Where an array's elements lie in its buffer."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

# Deciding whether strided views meet is NP-hard. Slices of one array take a few tries, far fewer than this.
_MAX_TRIES = 1_000_000


class View(NamedTuple):
    """Strides and offset are in bytes.

    `skew` is the address, modulo 16, of host memory that the buffer borrows. A CPU driver works in that memory, and
    a GPU driver in an aligned copy of it, so a kernel has to suit both.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    skew: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def address(self) -> int:
        """A number that is no better aligned than the first element, with or without the skew."""
        return self.offset | self.skew

    @property
    def bounds(self) -> tuple[int, int]:
        """The offset of the lowest byte, and of the byte after the highest."""
        low = high = self.offset
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 0:
                return self.offset, self.offset
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + self.dtype.itemsize

    def window(self, axis: int, start: int, length: int) -> View:
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])


def dense(dtype: np.dtype[Any], shape: tuple[int, ...]) -> View:
    """A whole buffer in C order."""
    strides = [dtype.itemsize]
    for extent in shape[:0:-1]:
        strides.append(strides[-1] * max(extent, 1))
    return View(dtype, shape, tuple(strides[: len(shape)][::-1]), 0)


def overlap(a: View, b: View) -> bool:
    """Whether two views of one buffer share a byte. Strides too tangled to decide count as sharing."""
    (a_low, a_high), (b_low, b_high) = a.bounds, b.bounds
    if max(a_low, b_low) >= min(a_high, b_high):
        return False
    try:
        return bool(np.shares_memory(_addresses(a), _addresses(b), max_work=_MAX_TRIES))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(view: View) -> bool:
    """Whether two elements share a byte."""
    reach = view.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride < reach:
            break
        reach += (extent - 1) * stride
    else:
        return False
    # Two elements that meet first differ on some axis, and still meet when moved so that one is at 0 there.
    for axis, extent in enumerate(view.shape):
        first = view.window(axis, 0, min(extent, 1))
        if extent > 1 and overlap(first, view.window(axis, 1, extent - 1)):
            return True
        view = first
    return False


def _addresses(view: View) -> np.ndarray[Any, Any]:
    """An array for NumPy's overlap solver. It has no memory behind it and must not be read."""
    interface = {
        "version": 3,
        "typestr": f"|V{view.dtype.itemsize}",
        "shape": view.shape,
        "strides": view.strides,
        "data": (4096 + view.offset, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
