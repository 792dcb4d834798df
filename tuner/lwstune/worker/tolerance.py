"""Decides whether an output that differs in its bits is still the right answer."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# By item size. Each allows a reordered sum of some thousands of terms.
RELATIVE = {2: 4e-3, 4: 3e-5, 8: 1e-11}
SAMPLED_VALUES = 4096
_ENOUGH_WHOLE_NUMBERS = 16


class Tolerance(NamedTuple):
    """The caller's tolerance. None suits the type and the data. Zero for both means bit for bit."""

    rtol: float | None = None
    atol: float | None = None


class Allowance(NamedTuple):
    """An element may be off by `relative` times its value plus `absolute`, and never by more than `cap`."""

    relative: float
    absolute: float
    cap: float = math.inf


EXACT = Tolerance(0.0, 0.0)
WHOLE_NUMBERS = Allowance(0.0, 0.49)


def scalar_type(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """The number type that `dtype` is made of; None for a mix."""
    if dtype.fields:
        kinds = {scalar_type(field[0].base) for field in dtype.fields.values()}
        return kinds.pop() if len(kinds) == 1 else None
    if dtype.kind == "c":
        return np.dtype(f"f{dtype.itemsize // 2}")
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    return dtype if dtype.kind in "iuf" and dtype.itemsize <= 8 else None


def limits_for(sample: NDArray[Any], tolerance: Tolerance, slack: float = 1, scale: float = 0) -> Allowance | None:
    """The limits for an answer with this sample of values. None means bit for bit.

    `slack` widens the limits of floats, and `scale` is the size of a typical element where the sample cannot tell.
    """
    if tolerance == EXACT or sample.dtype.kind != "f":
        # A tolerance is meant for the floats: beside them, an index or a count stays exact unless atol reaches 1.
        return Allowance(0, tolerance.atol) if tolerance.atol and tolerance.atol >= 1 else None
    relative = RELATIVE[sample.itemsize]
    rtol = relative if tolerance.rtol is None else tolerance.rtol
    sizes = magnitudes(sample)
    # Where terms cancel, the rounding error is that of a typical element and not of the small result.
    # A sentinel counts once, however many elements hold it, and the lower median leaves it out among two.
    distinct = np.unique(sizes)
    typical = max(float(distinct[(len(distinct) - 1) // 2]) if len(distinct) > 1 else 0.0, scale)
    atol = min(rtol, relative) * typical if tolerance.atol is None else tolerance.atol
    # Small whole numbers are exact in floating point, so being off by one is a fault however large they are.
    counting = tolerance == Tolerance() and len(sizes) >= _ENOUGH_WHOLE_NUMBERS and are_small_whole_numbers(sample)
    # On other data than the caller's a result may underflow, to zero or not quite.
    least = float(np.finfo(sample.dtype).tiny) * (slack > 1)
    return Allowance(slack * rtol, max(slack * atol, least), WHOLE_NUMBERS.absolute if counting else math.inf)


def magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    """The sizes of the values that are finite and not zero."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values.astype(float))
    return np.asarray(sizes[np.isfinite(sizes) & (sizes > 0)])


def are_small_whole_numbers(values: NDArray[Any]) -> bool:
    sizes = magnitudes(values)
    return not (sizes % 1).any() and bool((sizes < 2.0 ** (np.finfo(values.dtype).nmant - 1)).all())


def sample_of(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // SAMPLED_VALUES | 1]


def mismatches(found: NDArray[Any], expected: NDArray[Any], limits: Allowance | None) -> NDArray[np.intp]:
    """The places of the elements that are beyond the limits, as the kernel `compare` finds them on the device."""
    bits = f"u{expected.itemsize}"
    places = np.flatnonzero(found.view(bits) != expected.view(bits))
    if not limits:
        return places
    with np.errstate(all="ignore"):
        a, b = found[places].astype(float), expected[places].astype(float)
        close = np.isclose(a, b, limits.relative, limits.absolute, equal_nan=True) & ~(np.abs(a - b) > limits.cap)
    return np.asarray(places[~close])


def difference(found: NDArray[Any], expected: NDArray[Any], limits: Allowance | None, first: int = 0) -> str | None:
    """Describes the first element that is out of the limits, if there is one. The arrays begin at element `first`."""
    places = mismatches(found, expected, limits)
    if not len(places):
        return None
    return described(first + places[0], found[places[0]], expected[places[0]], len(places), len(expected))


def described(number: int, found: object, expected: object, differing: int, count: int) -> str:
    return f"element {number} is {found!s}, not {expected!s} ({differing} of {count} differ)"


def struct_difference(
    found: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance, slack: float, first: int
) -> str | None:
    if not expected.dtype.names:
        return difference(found, expected, limits_for(sample_of(expected), tolerance, slack), first)
    # pyopencl's name for the fourth lane of a 3-vector, which may hold anything, as may the gaps in a struct.
    for name in (name for name in expected.dtype.names if not name.startswith("padding")):
        if differing := struct_difference(_flat(found[name]), _flat(expected[name]), tolerance, slack, first):
            return f"field {name}, {differing}"
    return None


def for_sum_of(rows: NDArray[Any], tolerance: Tolerance) -> Tolerance:
    """The tolerance for a total. Where partial sums cancel, the rounding error is theirs and not the small total's."""
    if rows.dtype.kind != "f" or tolerance != Tolerance():
        return tolerance
    spread = np.linalg.norm(np.nan_to_num(rows.astype(float), posinf=0, neginf=0), axis=0)
    return Tolerance(None, RELATIVE[rows.itemsize] * float(np.median(spread)))


def _flat(field: NDArray[Any]) -> NDArray[Any]:
    flat = np.ascontiguousarray(field).reshape(-1)
    return flat if flat.dtype.names else flat.view(np.uint8 if (scalar := scalar_type(flat.dtype)) is None else scalar)
