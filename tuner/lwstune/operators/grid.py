"""The index space that an operator's arrays share, with as few axes as their strides allow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lwstune.operators.view import View

MAX_UNIT = 16


class Axis(NamedTuple):
    """One axis of the output. Lists of axes run from the innermost."""

    extent: int
    strides: tuple[int, ...]  # in bytes, of each input and then of the output
    cuts: tuple[int, ...] = ()  # the coordinates at which the output's source changes
    rigid: bool = False  # a coordinate means one whole element or slab, so inner axes cannot merge into it


def axes_of(views: Sequence[View]) -> list[Axis]:
    """The axes of arrays of one rank, the last of which is the output."""
    columns = []
    for view in views:
        # The stride of an axis of length 1 is arbitrary, so it gets the one that merges best.
        strides, natural = [], view.dtype.itemsize
        for extent, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
            strides.append(stride if extent > 1 else natural)
            natural = strides[-1] * extent
        columns.append(strides or [natural])
    return list(map(Axis, views[-1].shape[::-1] or (1,), zip(*columns, strict=True)))


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same elements in the same order on the fewest axes, which may be none."""
    result: list[Axis] = []
    for axis in axes:
        if axis.extent == 1 and not axis.cuts:
            continue
        if result and not axis.rigid and not result[-1].cuts:
            extent, strides, _, _ = result[-1]
            if axis.strides == tuple([stride * extent for stride in strides]):
                result[-1] = Axis(axis.extent * extent, strides, tuple([cut * extent for cut in axis.cuts]))
                continue
        result.append(axis)
    return result


class UnitGrid(NamedTuple):
    """Axes over units of `unit` bytes, for the inputs and then the output."""

    views: tuple[View, ...]
    axes: tuple[Axis, ...]
    unit: int
    line: int  # units that are contiguous in the output
    first_step_axis: int = 0  # the kernel cannot step along axes inside this one

    @property
    def units(self) -> int:
        return math.prod([axis.extent for axis in self.axes])

    def slab(self, axis: int) -> int:
        """Units from one coordinate of `axis` to the next."""
        return math.prod([inner.extent for inner in self.axes[:axis]])


class Bytes(NamedTuple):
    """Axes over single bytes, from which a grid of any suitable unit is made."""

    views: tuple[View, ...]
    axes: tuple[Axis, ...]
    widest_unit: int  # that is aligned in every array and crosses no cut
    truths: bool = False

    @classmethod
    def of(cls, views: tuple[View, ...], axes: Iterable[Axis], truths: bool = False) -> Bytes:
        """With `truths`, the bytes are truth values, and the kernel can repeat one to make a unit."""
        element = Axis(views[-1].dtype.itemsize, (1,) * len(views))
        inner, *outer = merged([element, *axes]) or [element]
        if inner.rigid or not set(inner.strides) <= ({0, 1} if truths else {1}):
            return cls(views, (inner, *outer), 1, truths)
        unit = math.gcd(MAX_UNIT, inner.extent, *inner.cuts)
        for number, view in enumerate(views):
            if inner.strides[number]:
                unit = math.gcd(unit, view.address, *[axis.strides[number] for axis in outer])
        return cls(views, (inner, *outer), unit, truths)

    def grid(self, unit: int) -> UnitGrid:
        inner, *axes = self.axes
        if inner.extent > unit or inner.cuts or not axes:
            strides, cuts = tuple([each * unit for each in inner.strides]), tuple([cut // unit for cut in inner.cuts])
            axes.insert(0, Axis(inner.extent // unit, strides, cuts, inner.rigid))
        line = 1
        for axis in axes:
            if axis.strides[-1] != line * unit:
                break
            line *= axis.extent
        return UnitGrid(self.views, tuple(axes), unit, line)
