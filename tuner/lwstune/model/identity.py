"""How the store knows a problem."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from lwstune.model.config import Size


class Origin(StrEnum):
    BUILTIN = "builtin"
    USER = "user"
    NAMED = "named"  # a user's kernel under a config_id that the user chose
    CAPTURED = "captured"
    IMPORTED = "imported"


class Scalar(NamedTuple):
    """An argument of the call that is passed by value."""

    number: int  # its place among the call's arguments
    dtype: str  # NumPy's code, such as "i4"; empty for a struct or an unknown type
    value: bytes


@dataclass(frozen=True)
class Identity:
    """How the store knows a problem. With a device, `config_id`, `variant`, `digest` and `scalars` are its key."""

    config_id: str
    kernel: str
    digest: str  # for a built-in, `shipped_source(kernel).digest`
    origin: Origin
    # Problems of one kernel are neighbours by the distance between these. The store indexes the first.
    coordinates: tuple[float, ...] = ()
    bytes_moved: int | None = None  # read plus written, where known
    # Tells apart the versions of a kernel that are in use side by side, such as builds with other options.
    variant: str = ""
    scalars: tuple[Scalar, ...] = ()  # none for a built-in, whose config_id settles them
    family: str = ""  # the same for problems that differ only in their sizes
    size: Size = ()  # of the call; empty for a built-in
