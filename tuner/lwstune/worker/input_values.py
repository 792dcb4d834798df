"""The values of further inputs. Each is a short array that is repeated over a buffer or its canaries."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.messages import Canary
from lwstune.worker.tolerance import magnitudes

PERIOD = 12 * 5471  # of made-up values: it keeps the lanes of vectors apart, and is no image's width
FEW_ELEMENTS = 16  # an array that has fewer most often holds parameters

Values = Mapping[CanaryBuffer, NDArray[Any]]


def canary_values(buffer: CanaryBuffer, wanted: Any) -> NDArray[Any] | None:
    """The values for a Canary or a number; None if the buffer's type has no such values."""
    dtype, is_float = buffer.dtype, buffer.dtype.kind == "f"
    limits: Any = np.finfo(dtype) if is_float else np.iinfo(dtype)
    match wanted:
        case Canary.OWN:
            return middle(buffer.given)
        case Canary.COUNT:
            return None if is_float else np.arange(1, PERIOD).astype(dtype)
        case Canary.INVALID:
            return np.full(dtype.itemsize, 0xFF, np.uint8).view(dtype)
        case Canary():
            high, low = (np.inf, -np.inf) if is_float else (limits.max, limits.min)
            return np.array([{Canary.LARGEST: high, Canary.SMALLEST: low, Canary.ZEROS: 0}[wanted]], dtype)
    fits = isinstance(wanted, float) == is_float and abs(wanted) < math.inf and limits.min <= wanted <= limits.max
    return np.array([wanted], dtype) if fits else None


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


def middle(values: NDArray[Any]) -> NDArray[Any]:
    """One period of the values, away from any border."""
    start = len(values) // 2 // PERIOD * PERIOD
    return values[start : start + PERIOD]


def typical_size(values: NDArray[Any]) -> float:
    """The median size of a few of the values that are finite and not zero; 1 if there are none."""
    return float(np.median(sizes)) if len(sizes := magnitudes(values[:: len(values) // 256 | 1])) else 1.0


def noise_like(values: NDArray[Any], seed: int) -> NDArray[Any]:
    """Values near those given, in case the kernel relies on their range. Floats get every bit of their mantissa."""
    random = np.random.default_rng(seed)
    if values.dtype.kind != "f":
        return random.choice(np.array([values[0], values[0] - 1 if values[0] > 0 else values[0] + 1]), len(values))
    with np.errstate(all="ignore"):
        factors = random.uniform(0.5, 1, len(values))
        return np.asarray(np.where(values == 0, typical_size(values), values) * factors, values.dtype)
