"""What is known of an expression's value: an integer, a vector of them, a place in a buffer, or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lwstune.compiler.analysis.linear import Box, Linear, constant
from lwstune.compiler.frontend.tree import COMPARISONS, Symbol
from lwstune.compiler.frontend.types import Number, Pointer, Type, size_of

_LANES = {letter: lane for lane, letter in enumerate("xyzw")}


class Vector(NamedTuple):
    lanes: tuple[Linear | None, ...]


class PointerValue(NamedTuple):
    """A pointer into one of the kernel's buffers."""

    buffer: Symbol
    offset: Linear = constant(0)  # in bytes


Value = Linear | Vector | PointerValue | None


def converted(box: Box, value: Value, type_: Type) -> Value:
    if isinstance(type_, Pointer):
        return value if isinstance(value, PointerValue) else None
    if not isinstance(type_, Number) or type_.is_float or isinstance(value, PointerValue):
        return None
    if isinstance(value, Vector):
        is_same = len(value.lanes) == type_.lanes and all(not each or each.dtype == type_.dtype for each in value.lanes)
        return value if is_same else None
    lane = box.convert(value, type_.dtype)
    # OpenCL leaves it open whether `true` becomes 1 or -1 in a vector.
    return lane if type_.lanes == 1 else Vector((None if value and value.dtype == "b1" else lane,) * type_.lanes)


def gathered(box: Box, parts: Sequence[Value], type_: Type) -> Value:
    """A vector literal that gives each lane."""
    if not isinstance(type_, Number) or type_.is_float or type_.lanes == 1:
        return None
    # An unknown part may be a vector, but then the lanes do not add up.
    found = tuple(box.convert(lane, type_.dtype) for part in parts for lane in lanes_of(part))
    return Vector(found) if len(found) == type_.lanes else None


def lanes_of(value: Value) -> tuple[Linear | None, ...]:
    return value.lanes if isinstance(value, Vector) else (value if isinstance(value, Linear) else None,)


def join(box: Box, one: Value, other: Value) -> Value:
    """A value that may be either."""
    if one is other:
        return one
    if isinstance(one, Vector) and isinstance(other, Vector) and len(one.lanes) == len(other.lanes):
        return Vector(tuple(a and b and box.join(a, b) for a, b in zip(one.lanes, other.lanes, strict=True)))
    return box.join(one, other) if isinstance(one, Linear) and isinstance(other, Linear) else None


def truth(box: Box, value: Value) -> bool | None:
    outcome = box.convert(value, "b1") if isinstance(value, Linear) else None
    return None if outcome is None or outcome.constant is None else bool(outcome.constant)


def apply(box: Box, sign: str, one: Value, other: Value) -> Value:
    if isinstance(one, Linear) and isinstance(other, Linear):
        return box.apply(sign, one, other)
    # A comparison of vectors gives -1.
    if not (isinstance(one, Vector) and isinstance(other, Vector)) or sign in (*COMPARISONS, "&&", "||"):
        return None
    return Vector(tuple(a and b and box.apply(sign, a, b) for a, b in zip(one.lanes, other.lanes, strict=True)))


def moved(pointer: Value, elements: Value, type_: Type, direction: int = 1) -> PointerValue | None:
    """The pointer some elements of `type_` further on."""
    if not (isinstance(pointer, PointerValue) and isinstance(elements, Linear)):
        return None
    return PointerValue(pointer.buffer, pointer.offset.plus(elements.times(direction * size_of(type_))))


def swizzled(value: Value, name: str) -> Value:
    lanes = _selected(value, name)
    if not (lanes and isinstance(value, Vector)):
        return None
    return value.lanes[lanes[0]] if len(lanes) == 1 else Vector(tuple(value.lanes[n] for n in lanes))


def with_lane(value: Value, name: str, new: Value) -> Value:
    lanes = _selected(value, name)
    if not (len(lanes) == 1 and isinstance(value, Vector)):
        return None
    return Vector((*value.lanes[: lanes[0]], *lanes_of(new), *value.lanes[lanes[0] + 1 :]))


def _selected(value: Value, name: str) -> list[int]:
    lanes = [int(digit, 36) for digit in name[1:]] if name[0] in "sS" else [_LANES.get(each, 99) for each in name]
    return lanes if isinstance(value, Vector) and max(lanes) < len(value.lanes) else []


def product(box: Box, arguments: Sequence[Value]) -> Linear | None:
    """The result of mul24 or mad24. Beyond 24 bits it is the device's to define."""
    integers = [each for each in arguments if isinstance(each, Linear)]
    if len(integers) != len(arguments) or any(abs(end) >> 23 for each in integers[:2] for end in box.bounds(each)):
        return None
    result = box.apply("*", integers[0], integers[1])
    return box.apply("+", result, integers[2]) if result and integers[2:] else result


def extreme(box: Box, name: str, arguments: Sequence[Value], type_: Type) -> tuple[Value, int | None]:
    """The result of min, max or clamp, and the index of the argument that it is sure to be, if any."""
    values = [converted(box, each, type_) for each in arguments]
    if any(each is None for each in values):
        return None, None
    rows = zip(*map(lanes_of, values), strict=True)
    lanes, choices = zip(*(_extreme_of_lane(box, name, row) for row in rows), strict=True)
    return (Vector(lanes) if len(lanes) > 1 else lanes[0]), choices[0] if len(set(choices)) == 1 else None


def _extreme_of_lane(box: Box, name: str, row: Sequence[Linear | None]) -> tuple[Linear | None, int | None]:
    value: Linear | None = row[0]
    chosen: int | None = 0
    for index, other in enumerate(row[1:], 1):
        if value is None or other is None:
            return None, None
        pick = max if name == "max" or (name == "clamp" and index == 1) else min
        small, large = (other, value) if pick is max else (value, other)
        if box.at_most(small, large):
            continue
        if box.at_most(large, small):
            value, chosen = other, index
        else:
            low, high = map(pick, box.bounds(value), box.bounds(other))
            value, chosen = Linear(value.dtype, low, high), None
    return value, chosen
