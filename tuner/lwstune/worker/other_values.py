"""Further inputs whose values differ from the caller's in sign or in size.

A shortcut is often right only for the data at hand: `x - floor(x)` for a remainder, a maximum that starts from 0, a
square that overflows. Floats are scaled by powers of two, which leaves the rounding of a sum as it was. Integers keep
their order, since a kernel may search or merge them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.uses import Use
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.input_values import FEW_ELEMENTS, Values, bounded
from lwstune.worker.messages import Change

# The powers of two by which single floats are scaled: the first that leaves the default's output finite.
_POWERS = {
    Change.LARGER: (10, 5, 2),
    Change.LARGEST: (80, 40, 20),
    Change.LOWEST: (80, 40, 10),
    Change.SMALLER: (-20, -10, -4),
    Change.SMALLEST: (-90, -45),
}
_MILD_POWER = 20  # beyond it, a power grows with the range of the type
_HEADROOM_BITS = 5  # so that adding a few signed integers does not overflow, which is undefined
_ZERO_SHARE = 1 / 8


def changes_for(values: Values) -> list[Change]:
    """The changes that would give these values something new, and that their bounds allow."""
    return [change for change in Change if any(_suits(change, buffer, values) for buffer in values)]


def changed(values: Values, change: Change) -> Iterator[dict[CanaryBuffer, NDArray[Any]]]:
    """The values with the change made, the most extreme form first."""
    integers = [each for each in values.values() if each.dtype.kind != "f"]
    for power in _POWERS.get(change, (0,)):
        made = dict(values)
        for number, (buffer, own) in enumerate(values.items()):
            if _suits(change, buffer, values):
                with np.errstate(all="ignore"):
                    is_float = own.dtype.kind == "f"
                    new = _floats(own, change, power, number) if is_float else _integers(own, change, power, integers)
                made[buffer] = bounded(buffer, new, own)
        yield made


def span_of(values: Values) -> str:
    """Words the lowest and the highest of the values."""
    ends = [float(end.reduce(each)) for each in values.values() for end in (np.fmin, np.fmax)]
    return f"from {min(ends):.3g} to {max(ends):.3g}"


def _suits(change: Change, buffer: CanaryBuffer, inputs: Values) -> bool:
    (low, high), values = buffer.region.bounds, inputs[buffer]
    kind = values.dtype.kind
    # An integer division by zero gives anything, but a kernel that tests its divisor has thought of that.
    allows_zero = low <= 0 <= high and (kind == "f" or Use.DIVISOR not in buffer.use or Use.BRANCH in buffer.use)
    if buffer.count < FEW_ELEMENTS <= max(each.count for each in inputs):
        # Weights that changed along with the data would undo its change of sign.
        return change == Change.MIXED and allows_zero
    match change:
        case Change.MIXED:
            return kind != "u" and allows_zero
        case Change.NEGATIVE:
            return kind != "u" and low < 0 and bool((values >= 0).any())
        case Change.POSITIVE:
            return high > 0 and bool((values <= 0).any())
        case Change.ZEROS:
            return allows_zero
        case Change.LOWEST:
            return kind != "u" and low < 0
        case Change.SMALLEST:
            return kind == "f"
        case Change.SMALLER:
            return kind == "f" or (allows_zero and int(values.max()) > 3)
        case Change.LARGER:
            return kind == "f" or values.itemsize > 2
    return kind == "f" or 2 * _largest([values]) < _ceiling(values.dtype)


def _floats(values: NDArray[Any], change: Change, power: int, seed: int) -> NDArray[Any]:
    random = np.random.default_rng(seed)
    match change:
        case Change.MIXED:
            draws = random.random(len(values), np.float32)
            draws[0] = _ZERO_SHARE  # so that even a single value changes its sign
            return np.where(draws < _ZERO_SHARE, 0, np.where(draws < (1 + _ZERO_SHARE) / 2, -values, values))
        case Change.NEGATIVE:
            return np.asarray(-np.abs(values))
        case Change.POSITIVE:
            return np.asarray(np.abs(values))
        case Change.ZEROS:
            return np.zeros_like(values)
        case Change.LARGEST | Change.LOWEST:
            # Terms of one sign overflow alike in any order. With both, one order gives infinity and another NaN.
            values = np.abs(values) if change == Change.LARGEST else -np.abs(values)
    limits = np.finfo(values.dtype)
    if abs(power) > _MILD_POWER or values.itemsize == 2:
        power = round(power * limits.maxexp / np.finfo(np.float32).maxexp)
    return np.asarray(np.clip(np.ldexp(values, power), limits.min, limits.max))


def _integers(values: NDArray[Any], change: Change, power: int, together: list[NDArray[Any]]) -> NDArray[Any]:
    """Makes the change alike for all of `together`, so that what was less stays less."""
    wide = values.astype(np.float64)
    match change:
        case Change.MIXED:
            wide -= np.sort(together[0])[len(together[0]) // 2]
        case Change.NEGATIVE:
            wide -= max(int(each.max()) for each in together) + 1
        case Change.POSITIVE:
            wide -= min(int(each.min()) for each in together) - 1
        case Change.ZEROS:
            wide[:] = 0
        case Change.SMALLER:
            wide = np.floor(wide * 3.99 / _largest(together))
        case Change.LOWEST:
            highest = max(int(each.max()) for each in together) + 1
            span = highest - min(int(each.min()) for each in together)
            wide = np.floor((wide - highest) * max(_ceiling(values.dtype) / span, 1))
        case _:
            most = _ceiling(values.dtype) / _largest(together)
            wide = np.floor(wide * max(min(most, 2.0**power - 1), 1))
    limits = np.iinfo(values.dtype)
    return np.asarray(np.clip(wide, limits.min, np.nextafter(limits.max + 1.0, 0)).astype(values.dtype))


def _largest(arrays: list[NDArray[Any]]) -> int:
    return max(1, *(abs(int(end)) for each in arrays for end in (each.min(), each.max())))


def _ceiling(dtype: np.dtype[Any]) -> int:
    """The largest value to try. C computes with narrow integers in 32 bits, and unsigned ones may wrap around."""
    return int(np.iinfo(dtype).max) >> (_HEADROOM_BITS if dtype.itemsize > 2 and dtype.kind == "i" else 0)
