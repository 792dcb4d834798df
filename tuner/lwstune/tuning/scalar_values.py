"""The other values at which a scalar is tried.

What the kernel does with the scalar decides them, so that a trial neither runs wild nor runs for long. They come in
series, each of which ends where the default is first unclean or slow.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lwstune.model.identity import Scalar
from lwstune.model.uses import Use

_MOST_LITERALS, _SMALLEST_TO_LOWER = 32, 3

_Series = Iterator[list[float]]


class Setting(NamedTuple):
    """What decides, beside the kernel's code, how far a scalar may be varied."""

    is_other_code: bool  # the config's kernel is another build than the default's, so any value may break it
    survives_faults: bool  # a stray access costs only a worker, as on a CPU
    largest_bytes: int  # of the call's buffers


def series_of(scalar: Scalar, use: Use, literals: Sequence[float], setting: Setting) -> list[list[Scalar]]:
    """The series of values to try; none if too few would be safe. The kernel compares with `literals`."""
    value = value_of(scalar)
    if value is None:
        # Nothing is known of the fields of a struct or a vector, so they must be mere data.
        return [] if use & ~Use.WRAPPED else [[flipped(scalar, bits)] for bits in (1, 0x400002, 0x1234567)]
    literals = literals if Use.BRANCH in use and setting.is_other_code else ()
    # Like a radius, it may outgrow a tile or a private array only at values that no trial can safely reach.
    if Use.ADDRESS | Use.LOOP in use or not math.isfinite(value) or len(literals) > _MOST_LITERALS:
        return []
    if Use.ADDRESS in use:
        found = _offsets(value, use, setting)
    elif Use.LOOP in use:
        found = _loop_bounds(value, use)
    elif isinstance(value, float):
        found = _floats(value, literals, setting)
    else:
        found = _integers(value, np.iinfo(np.dtype(scalar.dtype)).max, use, literals, setting)
    return [list(as_scalars(scalar, values)) for values in found]


def any_values(scalar: Scalar) -> list[Scalar]:
    """Values near and far, for launches that are only resolved and not run."""
    value = value_of(scalar)
    if value is None or not math.isfinite(value):
        return [flipped(scalar, 1)]
    return list(as_scalars(scalar, [value + 1, 2 * value + 5, value // 2, 64 * value + 1009]))


def value_of(scalar: Scalar) -> int | float | None:
    is_number = scalar.dtype and np.dtype(scalar.dtype).kind in "iuf"
    if not is_number or np.dtype(scalar.dtype).itemsize != len(scalar.value):
        return None
    value: int | float = np.frombuffer(scalar.value, scalar.dtype)[0].item()
    return value


def flipped(scalar: Scalar, bits: int) -> Scalar:
    """The scalar with these bits inverted in every four bytes."""
    mask = bits.to_bytes(4, "little")
    return scalar._replace(value=bytes(byte ^ mask[n % 4] for n, byte in enumerate(scalar.value)))


def as_scalars(scalar: Scalar, values: Iterable[float]) -> Iterator[Scalar]:
    """Those of the values that the scalar's type can hold."""
    dtype = np.dtype(scalar.dtype)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (float(limits.min), float(limits.max)) if dtype.kind == "f" else (limits.min, limits.max)
    fitting = (each for each in values if low <= each <= high or (dtype.kind == "f" and math.isinf(each)))
    return (scalar._replace(value=np.array(each, dtype).tobytes()) for each in fitting)


def _offsets(value: float, use: Use, setting: Setting) -> _Series:
    if isinstance(value, float):
        yield [0.87 * value, 0.41 * value, 0.03 * value]
        return
    # Higher values may lie outside the buffers, and other code has to be tried at them.
    rises = setting.is_other_code or value < _SMALLEST_TO_LOWER
    if value < 0 or (rises and not setting.survives_faults):
        return
    yield [each for each in (value - 1, value - 2, value - 3, value // 2) if each >= (Use.DIVISOR in use)]
    if setting.is_other_code:
        yield [-3]
    if rises:
        far = [(value + 1) * 4**n + 1 for n in range(1, 16) if setting.is_other_code]
        yield [value + 1, value + 2, value + 3, *(each for each in far if each < setting.largest_bytes)]


def _loop_bounds(value: float, use: Use) -> _Series:
    if isinstance(value, float):
        yield from ([each * value for each in (1.06, 1.13, 1.37, 1.9)], [0.93 * value, 0.81 * value])
    elif value >= 0:
        yield [value + 1, value + 2, 2 * value + 3, *((value + 1) * 4**n + 5 for n in range(1, 8))]
        lower = (value - 1, value // 2 - 1, *(value // 4**n for n in range(1, 6)), 1)
        yield [*(each for each in lower if each > 0), *([] if Use.DIVISOR in use else [0])]


def _floats(value: float, literals: Sequence[float], setting: Setting) -> _Series:
    factors = [1.37, -0.61, 0.0, *((1e-6, 1009.0) if setting.is_other_code else (1 / 67, 67.0))]
    near_literals = [each + side * (abs(each) or 1) / 64 for each in literals for side in (0, 1, -1)]
    # Programs pass infinity to mean that there is no limit.
    unlimited = [math.inf, -math.inf] if setting.is_other_code else []
    return ([each] for each in (*(factor * (value or 1.0) for factor in factors), *near_literals, *unlimited))


def _integers(value: float, largest: int, use: Use, literals: Sequence[float], setting: Setting) -> _Series:
    yield [value + 1, value + 2, value + 3]
    huge = [largest // 4 * 3, largest // 8 * 7 + 1] if setting.is_other_code else []
    yield [2 * value + 5, 64 * value + 1009, 2**30 + 7, *huge]
    near_literals = (int(each) + side for each in literals for side in (0, 1, -1))
    for each in (value - 1, 1, 0, *near_literals, -2 * abs(value) - 2, -2 * abs(value) - 3):
        # Some generators never leave a seed of 0, and a remainder of a negative number is negative.
        if each == 0 and use & (Use.WRAPPED | Use.DIVISOR):
            continue
        if each >= 0 or value < 0 or Use.WRAPPED not in use or (setting.is_other_code and setting.survives_faults):
            yield [each]
