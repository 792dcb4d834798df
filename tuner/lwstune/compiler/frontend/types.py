"""The types of OpenCL C, with typedefs followed, enums as integers and `size_t` as the device's unsigned integer.

A value's type has no qualifiers. Those belong to a place: a `Symbol`, a `Field` or what a `Pointer` points to.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Space = Literal["private", "local", "global", "constant", "generic"]

_DTYPES = {
    "bool": "b1", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
    "long long": "i16", "unsigned long long": "u16",
}  # fmt: skip


@dataclass(frozen=True)
class Number:
    """A scalar, or a vector if it has several lanes."""

    name: str  # of one lane, such as "uchar"
    lanes: int = 1
    alignment: int | None = field(default=None, compare=False)  # in bytes, if a typedef's attribute sets one

    @property
    def dtype(self) -> str:
        """NumPy's code for one lane. NumPy has no type as wide as `long long`."""
        return _DTYPES[self.name]

    @property
    def is_float(self) -> bool:
        return self.dtype[0] == "f"

    @property
    def is_signed(self) -> bool:
        return self.dtype[0] in "if"

    @property
    def bits(self) -> int:
        """The width of one lane."""
        return 8 * int(self.dtype[1:])

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value of an integer lane."""
        if self.name == "bool":
            return 0, 1
        lowest = -(1 << self.bits - 1) if self.is_signed else 0
        return lowest, lowest + (1 << self.bits) - 1


@dataclass(frozen=True)
class Pointer:
    """The address space and the qualifiers are those of the target."""

    target: Type
    space: Space = "private"
    const: bool = False
    volatile: bool = False


@dataclass(frozen=True)
class Array:
    element: Type
    length: int  # 0 if it is not given


@dataclass(frozen=True)
class Field:
    name: str  # empty for an anonymous struct or union
    type: Type
    volatile: bool = False
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Struct:
    """A struct or a union. Each definition is one object, and only that is equal to it."""

    name: str
    size: int
    is_union: bool = False
    attributes: tuple[str, ...] = ()
    fields: list[Field] = field(default_factory=list, repr=False)  # filled afterwards, as one may point to its struct


@dataclass(frozen=True)
class Opaque:
    """A type whose values the code can only pass on: `void`, an image, a sampler, an event or an atomic."""

    name: str  # such as "image2d_t"
    access: str = ""  # an image's: "read_only", "write_only" or "read_write"

    @property
    def is_image(self) -> bool:
        return self.name.startswith("image")


Type = Number | Pointer | Array | Struct | Opaque

VOID = Opaque("void")
SAMPLER = Opaque("sampler_t")
INT = Number("int")
UINT = Number("uint")
LONG = Number("long")
ULONG = Number("ulong")
FLOAT = Number("float")


def is_integer(type_: Type) -> bool:
    """Whether it is one integer or bool, and no vector."""
    return isinstance(type_, Number) and type_.lanes == 1 and not type_.is_float


def is_float(type_: Type) -> bool:
    """Whether it is a float of any width, or a vector of them."""
    return isinstance(type_, Number) and type_.is_float


def innermost(type_: Type) -> Type:
    """What is left once all pointers and arrays are taken off."""
    while isinstance(type_, Pointer | Array):
        type_ = type_.target if isinstance(type_, Pointer) else type_.element
    return type_


def size_of(type_: Type) -> int:
    """The bytes that a value takes. A pointer or an opaque value counts as 8, the most that it may take."""
    match type_:
        case Number():
            return type_.bits // 8 * (4 if type_.lanes == 3 else type_.lanes)
        case Array():
            return size_of(type_.element) * type_.length
        case Struct():
            return type_.size
    return 8
