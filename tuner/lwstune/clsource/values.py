"""What is known of an expression: an integer, a vector of them, or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lwstune.clsource.integers import COMPARISONS, Box, Integer, constant

_LANES = {letter: lane for lane, letter in enumerate("xyzw")}


class Vector(NamedTuple):
    dtype: str
    lanes: tuple[Integer | None, ...]


Value = Integer | Vector | None


def coerce(box: Box, value: Value, dtype: str | None, lanes: int) -> Value:
    """`value` as a variable of this type holds it. `dtype` is None for all that is no integer."""
    if dtype is None:
        return None
    if lanes == 1:
        return box.convert(value, dtype) if isinstance(value, Integer) else None
    if isinstance(value, Vector):
        return value if (value.dtype, len(value.lanes)) == (dtype, lanes) else Vector(dtype, (None,) * lanes)
    return Vector(dtype, (box.convert(value, dtype),) * lanes)


def gather(box: Box, parts: Sequence[Value], dtype: str | None, lanes: int) -> Value:
    """A vector literal that gives each lane."""
    if dtype is None or lanes == 1:
        return None
    # An unknown part may be a vector, but then the lanes do not add up.
    found = [box.convert(lane, dtype) for p in parts for lane in (p.lanes if isinstance(p, Vector) else [p])]
    return Vector(dtype, tuple(found) if len(found) == lanes else (None,) * lanes)


def join(box: Box, one: Value, other: Value) -> Value:
    if one is other:
        return one
    if isinstance(one, Vector) and isinstance(other, Vector) and len(one.lanes) == len(other.lanes):
        return Vector(one.dtype, tuple(a and b and box.join(a, b) for a, b in zip(one.lanes, other.lanes, strict=True)))
    return box.join(one, other) if isinstance(one, Integer) and isinstance(other, Integer) else None


def truth(box: Box, value: Value) -> bool | None:
    outcome = box.apply("!=", value, constant(0)) if isinstance(value, Integer) else None
    return None if outcome is None or outcome.constant is None else bool(outcome.constant)


def apply(box: Box, sign: str, one: Value, other: Value) -> Value:
    if isinstance(one, Integer) and isinstance(other, Integer):
        return box.apply(sign, one, other)
    # Narrow vectors are not promoted as scalars are, and a comparison of vectors gives -1.
    vector = next((each for each in (one, other) if isinstance(each, Vector)), None)
    if vector is None or vector.dtype[1] < "4" or sign in COMPARISONS or one is None or other is None:
        return None
    left, right = (lanes_of(coerce(box, each, vector.dtype, len(vector.lanes))) for each in (one, other))
    return Vector(vector.dtype, tuple(a and b and box.apply(sign, a, b) for a, b in zip(left, right, strict=True)))


def lanes_of(value: Value) -> tuple[Integer | None, ...]:
    return value.lanes if isinstance(value, Vector) else (value,)


def member(value: Value, name: str) -> Value:
    lanes = _selected(value, name)
    if not (lanes and isinstance(value, Vector)):
        return None
    return value.lanes[lanes[0]] if len(lanes) == 1 else Vector(value.dtype, tuple(value.lanes[n] for n in lanes))


def with_member(box: Box, value: Value, name: str, new: Value) -> Value:
    lanes = _selected(value, name)
    if not (len(lanes) == 1 and isinstance(value, Vector)):
        return None
    lane = box.convert(new, value.dtype) if isinstance(new, Integer) else None
    return Vector(value.dtype, (*value.lanes[: lanes[0]], lane, *value.lanes[lanes[0] + 1 :]))


def _selected(value: Value, name: str) -> list[int]:
    lanes = [int(digit, 36) for digit in name[1:]] if name[0] in "sS" and name.isalnum() else []
    lanes = lanes or [_LANES.get(letter, 99) for letter in name]
    return lanes if isinstance(value, Vector) and max(lanes) < len(value.lanes) else []


def product(box: Box, arguments: Sequence[Value]) -> Integer | None:
    """The result of mul24 or mad24. Beyond 24 bits it is the device's to define."""
    integers = [each for each in arguments if isinstance(each, Integer)]
    if len(integers) != len(arguments) or {each.dtype for each in integers} not in ({"i4"}, {"u4"}):
        return None
    if any(abs(bound) >> 23 for factor in integers[:2] for bound in box.bounds(factor)):
        return None
    result = box.apply("*", integers[0], integers[1])
    return box.apply("+", result, integers[2]) if result and integers[2:] else result


def extreme(box: Box, name: str, arguments: Sequence[Value]) -> tuple[Value, int | None]:
    """The result of min, max or clamp, and the index of the argument that it is sure to be, if any."""
    first = arguments[0]
    if first is None or any(each is None or each.dtype != first.dtype for each in arguments):
        return None, None
    count = len(lanes_of(first))
    rows = zip(*(lanes_of(coerce(box, each, first.dtype, count)) for each in arguments), strict=True)
    lanes, choices = zip(*(_extreme_of_lane(box, name, row) for row in rows), strict=True)
    chosen = choices[0] if len(set(choices)) == 1 else None
    if chosen is not None and len(lanes_of(arguments[chosen])) != count:
        chosen = None
    return (Vector(first.dtype, lanes) if count > 1 else lanes[0]), chosen


def _extreme_of_lane(box: Box, name: str, row: Sequence[Integer | None]) -> tuple[Integer | None, int | None]:
    value: Integer | None = row[0]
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
            value, chosen = Integer(value.dtype, low, high), None
    return value, chosen
