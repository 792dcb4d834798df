"""Data on which a change of rounding shows, and that leads a kernel into branches which the caller's data does not.

Floats get every bit of their mantissa. Values that the kernel uses as indexes or counts stay what they are.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.worker.input_values import FEW_ELEMENTS, PERIOD, typical_size

WHOLE_ARRAY = PERIOD  # as the length of a run

_AT, _ABOVE, _BELOW, _SCALED, _NEGATED = range(5)  # how a run's values relate to its level, or to the caller's values
_MOST_DECADES = 3
_WIDE_INTEGER = 2**12  # a product of two stays within an int
_OFF_LEVEL_SHARE, _OUTSIDE_SHARE = 1 / 8, 1 / 3


class Mixture(NamedTuple):
    """One such input. Without levels it stays near the caller's values."""

    seed: int
    levels: tuple[float, ...] = ()  # values that the kernel may look for
    run: int = 1  # so many neighbours lie at, above or below one level, or are the caller's at one other scale
    beyond: float = 0  # some coordinates lie this far beyond the caller's greatest or, if it is negative, least


def mixed(given: NDArray[Any], mixture: Mixture, number: int, divides: bool) -> NDArray[Any]:
    """Values in place of those given. `number` tells apart the arrays of one input."""
    random = np.random.default_rng((mixture.seed, number))
    with np.errstate(all="ignore"):
        values = _near(given, random)
        if mixture.levels:
            values = _at_levels(values, mixture, random, given.dtype)
        if given.dtype.kind == "f":
            return values.astype(given.dtype)
        limits = np.iinfo(given.dtype)
        values = np.clip(np.nan_to_num(np.rint(values)), limits.min, np.nextafter(limits.max + 1.0, 0))
    return np.where(divides & (values == 0), 1, values).astype(given.dtype)


def coordinates(given: NDArray[Any], mixture: Mixture, number: int) -> NDArray[Any]:
    """Floats in place of some that lead to addresses. A whole number gets a fraction, and stays in its element."""
    draws = np.random.default_rng((mixture.seed, number)).random(len(given), np.float32)
    with np.errstate(all="ignore"):
        values = np.where(given == np.rint(given), given + np.copysign(draws / 4, given), given)
        if beyond := mixture.beyond:
            extreme = (np.fmax if beyond > 0 else np.fmin).reduce(given)
            values = np.where(draws < _OUTSIDE_SHARE, extreme + beyond + draws, values)
        return np.asarray(values, given.dtype)


def _near(given: NDArray[Any], random: np.random.Generator) -> NDArray[np.float64]:
    """Half of the values keep the branches that they take, and the others leave no room for zeros."""
    values, draws = given.astype(float), random.random(len(given))
    if given.dtype.kind != "f":
        # A few integers are most often parameters.
        most = min(np.iinfo(given.dtype).max, _WIDE_INTEGER if given.itemsize > 2 else np.inf)
        return values if len(given) <= FEW_ELEMENTS else np.where(draws < 0.5, values, (2 * draws - 1) * most)
    values = np.where((values == 0) | ~np.isfinite(values), typical_size(given), values)
    return np.asarray(values * np.where(draws < 0.5, 1 - draws / 16, draws))


def _at_levels(
    values: NDArray[np.float64], mixture: Mixture, random: np.random.Generator, dtype: np.dtype[Any]
) -> NDArray[np.float64]:
    count, is_float = len(values), dtype.kind == "f"

    def for_runs(choices: Any) -> NDArray[Any]:
        return np.repeat(random.choice(choices, -(-count // mixture.run)), min(mixture.run, count))[:count]

    level, draws = for_runs(mixture.levels).astype(float), random.random(count)
    # An input with one level is there to try that level.
    how = for_runs([_AT, _ABOVE, _BELOW] if len(mixture.levels) == 1 else [_AT, _ABOVE, _BELOW, _SCALED, _NEGATED])
    distance = np.where(level == 0, np.abs(values), np.abs(level) * draws * for_runs([1 / 64, 1 / 4, 1]))
    distance += 0 if is_float else 1
    scaled = values * 10.0 ** for_runs(np.arange(-_MOST_DECADES, _MOST_DECADES * is_float + 1))
    # Where all operands are equal or zero, no rounding shows.
    at = np.where((draws < _OFF_LEVEL_SHARE) & (count > FEW_ELEMENTS), values, level)
    return np.asarray(np.choose(how, [at, level + distance, level - distance, scaled, -scaled]))
