"""The values of further inputs. Each is a short array that is repeated over a buffer or its canaries."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.messages import Canary
from lwstune.worker.tolerance import magnitudes

PERIOD = 12 * 5471  # of made-up values: it keeps the lanes of vectors apart, and is no image's width


def canary_values(buffer: CanaryBuffer, wanted: Any) -> Iterator[NDArray[Any]]:
    """`wanted` is a Canary or a number. Gives its values, or nothing if the buffer's type has no such values."""
    dtype, is_float = buffer.dtype, buffer.dtype.kind == "f"
    limits: Any = np.finfo(dtype) if is_float else np.iinfo(dtype)
    if wanted == Canary.OWN:
        yield middle(buffer)
    elif wanted == Canary.COUNT:
        yield from () if is_float else [np.arange(1, PERIOD).astype(dtype)]
    elif wanted == Canary.INVALID:
        yield np.full(dtype.itemsize, 0xFF, np.uint8).view(dtype)
    elif isinstance(wanted, Canary):
        high, low = (np.inf, -np.inf) if is_float else (limits.max, limits.min)
        yield np.array([{Canary.LARGEST: high, Canary.SMALLEST: low, Canary.ZEROS: 0}[wanted]], dtype)
    elif isinstance(wanted, float) == is_float and abs(wanted) < math.inf and limits.min <= wanted <= limits.max:
        yield np.array([wanted], dtype)


def bounded(buffer: CanaryBuffer, values: NDArray[Any], otherwise: NDArray[Any] | None = None) -> NDArray[Any]:
    """The values, brought within the caller's `data_range`.

    Those that are too far from zero shrink together. The rest give way to `otherwise`, or else to the nearest bound.
    """
    low, high = buffer.region.bounds
    if (low, high) == (-math.inf, math.inf):
        return values
    wide = values.astype(float)
    if otherwise is not None:
        for bound, extreme in ((high, np.fmax.reduce(wide)), (low, np.fmin.reduce(wide))):
            if bound * extreme > 0 and abs(extreme) > abs(bound):
                wide[wide * bound > 0] *= bound / extreme
        wide = np.where((low <= wide) & (wide <= high), wide, otherwise)
    if values.dtype.kind != "f":
        low, high = np.ceil(low), np.floor(high)
    return np.asarray(np.clip(wide, low, high).astype(values.dtype))


def middle(buffer: CanaryBuffer) -> NDArray[Any]:
    """Some of the caller's values, away from any border."""
    start = buffer.count // 2 // PERIOD * PERIOD
    return buffer.given[start : start + PERIOD]


def noise_like(values: NDArray[Any], seed: int) -> NDArray[Any]:
    """Near the given values, in case the kernel relies on their range. Floats get every bit of their mantissa."""
    random = np.random.default_rng(seed)
    if values.dtype.kind != "f":
        return random.choice(np.array([values[0], values[0] - 1 if values[0] > 0 else values[0] + 1]), len(values))
    typical = np.median(sizes) if len(sizes := magnitudes(values[:: len(values) // 256 | 1])) else 1
    with np.errstate(all="ignore"):
        return np.asarray((np.where(values == 0, typical, values) * random.uniform(0.5, 1, len(values))), values.dtype)
