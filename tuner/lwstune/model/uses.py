"""What a kernel does with the values that it is given."""

from __future__ import annotations

from enum import Flag, auto
from typing import NamedTuple


class Use(Flag):
    NONE = 0
    BRANCH = auto()  # it is tested or compared
    DIVISOR = auto()  # or a loop's step, so that it must not be 0
    WRAPPED = auto()  # it affects an address or a loop, but through a remainder, a mask, a clamp or a hash
    LOOP = auto()  # the number of turns may grow with it
    ADDRESS = auto()  # an address may grow with it


class ScalarUses(NamedTuple):
    uses: tuple[Use, ...]  # for each parameter; for a pointer, of the values that it points to
    literals: tuple[int | float, ...]  # that the kernel compares with
