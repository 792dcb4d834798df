"""Checks of the arguments that several operators share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.operators.view import View, dense, overlaps_itself

MAX_AXES = 6
MAX_BYTES = 2**60
MODES = ("constant", "replicate")

TYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    **{f"u{8 * size}": np.dtype(f"u{size}") for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}
TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}


def common_type(operator: str, views: Sequence[View]) -> np.dtype[Any]:
    """The one type of these arrays, which must be one that the operators take."""
    dtype = views[0].dtype
    if dtype not in TYPE_NAMES:
        raise InputError(
            f"{operator} does not take {dtype}; use bool, or an integer or float type of 1 to 8 bytes "
            "in the machine's byte order"
        )
    for view in views:
        if view.dtype != dtype:
            raise InputError(f"{operator} got arrays of {dtype} and of {view.dtype}; convert them to one type")
        if len(view.shape) > MAX_AXES:
            raise InputError(f"{operator} takes up to {MAX_AXES} axes, not {len(view.shape)}; reshape the array")
    return dtype


def output_view(operator: str, out: View | None, dtype: np.dtype[Any], shape: tuple[int, ...]) -> View:
    """`out` if it can hold the result, or a dense view where there is none."""
    if math.prod(shape) * dtype.itemsize > MAX_BYTES:
        raise InputError(f"the result of {operator} would have the shape {shape}, which no device can hold")
    if out is None:
        return dense(dtype, shape)
    if out.dtype != dtype or out.shape != shape:
        raise InputError(
            f"the result of {operator} is {dtype} of shape {shape}, but out is {out.dtype} of shape {out.shape}; "
            "pass an array that matches, or none"
        )
    if overlaps_itself(out):
        raise InputError(
            f"elements of the output of {operator} overlap one another (strides {out.strides}); "
            "write to an array that is not broadcast"
        )
    return out


def check_mode(operator: str, mode: object) -> str:
    if not isinstance(mode, str) or mode not in MODES:
        raise InputError(f"{operator} has no mode {mode!r}; use 'constant' or 'replicate'")
    return mode


def amounts(given: Any, shape: tuple[int, ...], advice: str) -> list[Any]:
    """Counts of elements, broadcast to `shape`."""
    try:
        array = np.asarray(given)
        if array.size == 0 or (array.dtype.kind in "iu" and array.min() >= 0):
            result = np.empty(shape, array.dtype)
            result[...] = array
            return result.tolist()  # type: ignore[no-any-return]
    except (TypeError, ValueError):
        pass
    raise InputError(f"{advice}, in whole numbers that are not negative; got {given!r}")


def element_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """`value` as NumPy would store it. A number that an integer type cannot hold is refused."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, numbers.Real | np.bool_):
        try:
            with np.errstate(over="ignore"):
                return np.array(int(value) if dtype.kind in "iu" else value, dtype).tobytes()  # type: ignore[arg-type]
        except (OverflowError, ValueError):
            pass
    raise InputError(f"the value {value!r} does not fit {dtype}; give one number in that type's range")
