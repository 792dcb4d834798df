"""Decides on the host whether an output that differs in its bits is still the right answer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# By item size. Each allows a reordered sum of some thousands of terms.
_RELATIVE = {2: 4e-3, 4: 3e-5, 8: 1e-11}
_SAMPLED_VALUES = 4096
_ENOUGH_WHOLE_NUMBERS = 16


class Tolerance(NamedTuple):
    """None suits the type and the data. Zero for both means bit for bit."""

    rtol: float | None = None
    atol: float | None = None


EXACT = Tolerance(0.0, 0.0)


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


def difference(found: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> str | None:
    """Describes the first element that is out of tolerance, if there is one."""
    if expected.dtype.names:
        # pyopencl's name for the fourth lane of a 3-vector, which may hold anything, as may the gaps in a struct.
        names = [name for name in expected.dtype.names if not name.startswith("padding")]
        fields = ((name, difference(_flat(found[name]), _flat(expected[name]), tolerance)) for name in names)
        return next((f"field {name}, {differing}" for name, differing in fields if differing), None)
    places = mismatches(found, expected, tolerance)
    if not len(places):
        return None
    first = places[0]
    return f"element {first} is {found[first]!s}, not {expected[first]!s} ({len(places)} of {len(expected)} differ)"


def mismatches(found: NDArray[Any], expected: NDArray[Any], tolerance: Tolerance) -> NDArray[np.intp]:
    bits = f"u{expected.itemsize}"
    places = np.flatnonzero(found.view(bits) != expected.view(bits))
    # A tolerance is meant for the floats: beside them, an index or a count stays exact unless atol reaches 1.
    if len(places) and tolerance != EXACT and (expected.dtype.kind == "f" or (tolerance.atol or 0) >= 1):
        with np.errstate(all="ignore"):
            places = places[~_close(found[places], expected[places], expected, tolerance)]
    return places


def for_sum_of(rows: NDArray[Any], tolerance: Tolerance) -> Tolerance:
    """Where partial sums cancel, the rounding error is theirs and not the small total's."""
    if rows.dtype.kind != "f" or tolerance != Tolerance():
        return tolerance
    spread = np.linalg.norm(np.nan_to_num(rows.astype(float), posinf=0, neginf=0), axis=0)
    return Tolerance(None, _RELATIVE[rows.itemsize] * float(np.median(spread)))


def _flat(field: NDArray[Any]) -> NDArray[Any]:
    flat = np.ascontiguousarray(field).reshape(-1)
    return flat if flat.dtype.names else flat.view(np.uint8 if (scalar := scalar_type(flat.dtype)) is None else scalar)


def _close(found: NDArray[Any], wanted: NDArray[Any], whole: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    if whole.dtype.kind != "f":
        return np.asarray(np.abs(found.astype(float) - wanted) <= (tolerance.atol or 0))
    relative = _RELATIVE[whole.itemsize]
    rtol = relative if tolerance.rtol is None else tolerance.rtol
    sizes = np.abs(whole[:: len(whole) // _SAMPLED_VALUES | 1].astype(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    # Where terms cancel, the rounding error is that of a typical element and not of the small result.
    # A sentinel counts once, however many elements hold it, and the lower median leaves it out among two.
    distinct = np.unique(sizes)
    typical = float(distinct[(len(distinct) - 1) // 2]) if len(distinct) > 1 else 0.0
    atol = min(rtol, relative) * typical if tolerance.atol is None else tolerance.atol
    found, wanted = found.astype(float), wanted.astype(float)
    close: NDArray[np.bool_] = np.isclose(found, wanted, rtol, atol, equal_nan=True)
    # Small whole numbers are exact in floating point, so being off by one is a fault however large they are.
    counting = len(sizes) >= _ENOUGH_WHOLE_NUMBERS and not (sizes % 1).any()
    if tolerance == Tolerance() and counting and sizes.max() < 2.0 ** (np.finfo(whole.dtype).nmant - 1):
        close &= ~(np.abs(found - wanted) >= 0.5)
    return close
