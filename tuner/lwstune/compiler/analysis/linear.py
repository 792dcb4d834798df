"""C's integer arithmetic on values that are known only as a linear function of the work-item's ids, within bounds."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from lwstune.compiler.frontend.tree import COMPARISONS
from lwstune.model.config import Size

_FLAT = (0,) * 6
_ON_CONSTANTS: dict[str, Callable[[int, int], int]] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
# Programs round their ranges up by as much as this, and the work-items beyond the true size do nothing.
_PADDING = 256


class Linear(NamedTuple):
    """The ids times `slopes`, plus something from `low` to `high`."""

    dtype: str  # NumPy's code
    low: int
    high: int
    slopes: tuple[int, ...] = _FLAT

    @property
    def constant(self) -> int | None:
        return self.low if self.low == self.high and self.slopes == _FLAT else None

    def plus(self, other: Linear, shift: int = 0) -> Linear:
        slopes = tuple(map(operator.add, self.slopes, other.slopes))
        return Linear(self.dtype, self.low + other.low + shift, self.high + other.high + shift, slopes)

    def times(self, factor: int) -> Linear:
        low, high = sorted((self.low * factor, self.high * factor))
        return Linear(self.dtype, low, high, tuple(slope * factor for slope in self.slopes))


def constant(value: int, dtype: str = "i4") -> Linear:
    return Linear(dtype, value, value)


def along(axis: int, slope: int, dtype: str) -> Linear:
    return Linear(dtype, 0, 0, tuple(slope if each == axis else 0 for each in range(len(_FLAT))))


class Box:
    """The work-items for which all that has been found holds: on each axis, the ids from `low` to `high`.

    Three more axes hold the local ids, where the first three count whole work-groups.
    It starts as the whole range. It gives up ids near an edge whenever that settles a question, and never grows.
    None stands for a value of which nothing is known.
    """

    def __init__(self, size: Size, group: Size = ()) -> None:
        local = (*group, 1, 1, 1)[:3]
        extents = [extent // items for extent, items in zip((*size, 1, 1), local, strict=False)]
        self.low, self.high = [0] * 6, [extent - 1 for extent in (*extents, *local)]
        self._core = [
            (min(n // 8 + 1, n // 2), max(n // 2, min(n - 2 - n // 8, n - _PADDING // items)))
            for n, items in zip(extents, local, strict=True)
        ]

    def bounds(self, value: Linear) -> tuple[int, int]:
        low, high = value.low, value.high
        for slope, first, last in zip(value.slopes, self.low, self.high, strict=True):
            if slope:
                low, high = low + min(slope * first, slope * last), high + max(slope * first, slope * last)
        return low, high

    def at_most(self, one: Linear, other: Linear, gap: int = 0) -> bool:
        """Whether `one + gap <= other` is sure, if need be in a smaller box."""
        excess = other.plus(one.times(-1), -gap)
        if self.bounds(excess)[0] >= 0:
            return True
        axes = [axis for axis, slope in enumerate(excess.slopes[:3]) if slope]
        if len(axes) != 1:
            return False
        axis, slope = axes[0], excess.slopes[axes[0]]
        rest = self.bounds(excess._replace(slopes=(0, 0, 0, *excess.slopes[3:])))[0]
        if rest + min(slope * each for each in self._core[axis]) < 0:
            return False
        if slope > 0:
            self.low[axis] = -(rest // slope)
        else:
            self.high[axis] = rest // -slope
        return True

    def join(self, one: Linear, other: Linear) -> Linear | None:
        """A value that may be either."""
        if one.dtype != other.dtype:
            return None
        if one.slopes != other.slopes:
            one, other = (Linear(each.dtype, *self.bounds(each)) for each in (one, other))
        return Linear(one.dtype, min(one.low, other.low), max(one.high, other.high), one.slopes)

    def convert(self, value: Linear | None, dtype: str) -> Linear | None:
        if value is None:
            return None
        if dtype == "b1":
            return self._compare("!=", value, constant(0))._replace(dtype=dtype)
        least, most = _limits(dtype)
        low, high = self.bounds(value)
        if (low >= least or self.at_most(constant(least), value)) and (
            high <= most or self.at_most(value, constant(most))
        ):
            return Linear(dtype, value.low, value.high, value.slopes)
        return None if value.constant is None else constant((value.low - least) % (most - least + 1) + least, dtype)

    def apply(self, sign: str, one: Linear, other: Linear) -> Linear | None:
        """The operands have one type, unless this is a shift."""
        if sign in ("<<", ">>"):
            dtype, count = one.dtype, other.constant
            if count is None or not 0 <= count < 8 * int(dtype[1]):
                return None
            return self.convert(one.times(1 << count) if sign == "<<" else self._floor(one, 1 << count), dtype)
        if one.dtype != other.dtype:
            return None
        if sign in COMPARISONS:
            return self._compare(sign, one, other)
        return self.convert(self._exact(sign, one, other), one.dtype)

    def _compare(self, sign: str, one: Linear, other: Linear) -> Linear:
        if sign in ("==", "!="):
            equal = other.plus(one.times(-1)).constant == 0
            if equal or self.at_most(one, other, 1) or self.at_most(other, one, 1):
                return constant(int(equal == (sign == "==")))
        else:
            small, large = (one, other) if sign[0] == "<" else (other, one)
            strict = len(sign) == 1
            if self.at_most(small, large, strict):
                return constant(1)
            if self.at_most(large, small, not strict):
                return constant(0)
        return Linear("i4", 0, 1)

    def _exact(self, sign: str, one: Linear, other: Linear) -> Linear | None:
        """The result if no type were too narrow for it."""
        left, right = one.constant, other.constant
        if sign in ("+", "-"):
            return one.plus(other if sign == "+" else other.times(-1))
        if sign == "*":
            if left is not None or right is not None:
                return one.times(other.low) if right is not None else other.times(one.low)
            products = [a * b for a in self.bounds(one) for b in self.bounds(other)]
            return Linear(one.dtype, min(products), max(products))
        if sign in _ON_CONSTANTS:
            if left is not None and right is not None:
                return constant(_ON_CONSTANTS[sign](left, right))
            return Linear(one.dtype, 0, right) if sign == "&" and right is not None and right >= 0 else None
        if right is None or right <= 0:
            return None
        if left is not None:
            quotient = abs(left) // right * (-1 if left < 0 else 1)
            return constant(quotient if sign == "/" else left - quotient * right)
        if not self.at_most(constant(0), one):
            return None
        if sign == "/":
            return self._floor(one, right)
        return one if self.at_most(one, other, 1) else Linear(one.dtype, 0, right - 1)

    def _floor(self, value: Linear, divisor: int) -> Linear:
        if any(slope % divisor for slope in value.slopes):
            value = Linear(value.dtype, *self.bounds(value))
        slopes = tuple(slope // divisor for slope in value.slopes)
        return Linear(value.dtype, value.low // divisor, value.high // divisor, slopes)


def _limits(dtype: str) -> tuple[int, int]:
    span = 1 << 8 * int(dtype[1])
    return (0, span - 1) if dtype[0] == "u" else (-span // 2, span // 2 - 1)
