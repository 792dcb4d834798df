"""A rewritten kernel, with the launches that it may replace and the one to make in their place."""

from __future__ import annotations

import math
from typing import NamedTuple

from lwstune.compiler.frontend.tree import Program
from lwstune.compiler.frontend.types import UINT, ULONG, Number
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.formula import AXES
from lwstune.model.guard import LARGEST_EXTENT, Guard
from lwstune.model.launch import Launch
from lwstune.model.step import Computed, Step


class Rewrite(NamedTuple):
    original: Launch
    program: Program
    guard: Guard  # about the original launch
    step: Step
    span: Size  # how many of the original's work-items one new group runs, on each axis

    @property
    def launch(self) -> Launch:
        return self.launch_for(self.original)

    @property
    def pinned(self) -> frozenset[int]:
        """The arguments that must keep their values."""
        return frozenset(index for index, _ in self.guard.scalars)

    @property
    def unit(self) -> Size:
        """The sizes that it is made for are multiples of this."""
        ones = (1,) * len(self.span)
        given = self.original.local_size or ones
        # The program's own kernel has no bounds check for a rounded size.
        return given if self.step.variant else tuple(map(math.lcm, given, self.step.local_size or ones))

    def is_compiled_anew(self, device: Device) -> bool:
        """Whether it runs other machine code than the original. A CPU's driver compiles for each local size."""
        return device.kind == "cpu" or self.launch.variant != self.original.variant

    def launch_for(self, original: Launch) -> Launch:
        """What takes the place of any launch that the guard allows."""
        return self.step.launch(original.global_size, original.arguments, original.variant)


def any_size(launch: Launch, device: Device) -> Guard:
    """The guard for launches that differ from this one in no more than their size and their arguments."""
    variant, size, local_size, _, offset = launch
    high = tuple(max(extent, LARGEST_EXTENT) for extent in size)
    return Guard(device.key, variant.source.digest, variant.entry, (1,) * len(size), high, (), local_size, offset)


def size_arguments(axes: int) -> list[Computed]:
    """The arguments in which a rewrite for any size takes the original's."""
    return [Computed(axis, bytes(4)) for axis in AXES[:axes]]


def size_t_of(device: Device) -> Number:
    return ULONG if device.address_bits == 64 else UINT
