"""What a value may depend on, and what a pointer may point into."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from lwstune.compiler.frontend.tree import Symbol


@dataclass(frozen=True)
class ArgumentValue:
    """A scalar, vector, struct or sampler that the kernel is given."""

    number: int


@dataclass(frozen=True)
class ArgumentMemory:
    """What a buffer, an image or the local memory that the kernel is given holds."""

    number: int


@dataclass(frozen=True)
class Id:
    """A work-item function, for an id or a size."""

    function: str
    axis: int | None  # None if it takes none, or if it is no literal


@dataclass(frozen=True)
class Elsewhere:
    """What other work-items, earlier launches or assembly bring in."""


@dataclass(frozen=True)
class Marked:
    """Any of the expressions whose values the caller of the analysis wants to follow."""


Origin = ArgumentValue | ArgumentMemory | Id | Elsewhere | Marked
Place = ArgumentMemory | Symbol


class Strength(IntEnum):
    CONTROLS = 0  # it only decides whether or where something is assigned
    BOUNDED = 1  # it passes through a remainder, a mask, a clamp, a hash or a lookup
    GROWS = 2  # the value may grow with it
