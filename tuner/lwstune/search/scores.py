"""Turns times into scores that suit a Gaussian process, whatever their unit and however slow the worst are."""

from __future__ import annotations

import functools
import math
from statistics import NormalDist

import numpy as np

from lwstune.search.features import Floats

# Ranks alone would hide how far a leader is ahead, so speed has this share in a score.
_SPEED = 0.3
# A failure may be a whim of the compiler, so it ranks behind this share of the times and not behind all.
_FAILURE_RANK = 0.6
# An added variance, since one failure says little about the configs around it.
_FAILURE_NOISE = 1.4


@functools.cache
def _summed_normal_scores(count: int) -> Floats:
    quantile = NormalDist().inv_cdf
    return np.cumsum([0, *(quantile((rank + 0.5) / count) for rank in range(count))], dtype=np.float64)


def _standard(values: Floats) -> Floats:
    values = values - values.sum() / len(values)
    return np.asarray(values / (math.sqrt(values @ values / len(values)) + 1e-9))


def scores_of(times: Floats) -> tuple[Floats, Floats]:
    """Each time's score, where lower is faster, and the noise to add to it. A failure is an infinite time."""
    failed = np.isinf(times)
    ordered = np.sort(times)
    passed = int(ordered.searchsorted(math.inf))
    if not passed:
        return np.zeros(len(times)), np.zeros(len(times))
    noises = _FAILURE_NOISE * failed
    if passed < len(times):
        times = np.where(failed, math.nextafter(ordered[int(_FAILURE_RANK * passed)], math.inf), times)
        ordered = np.sort(times)
    # Equal times share the mean of their ranks' scores.
    low, high, sums = (
        ordered.searchsorted(times),
        ordered.searchsorted(times, "right"),
        _summed_normal_scores(len(times)),
    )
    ranks = (sums[high] - sums[low]) / (high - low)
    speeds = np.divide(ordered[0], times, out=np.ones(len(times)), where=times > 0)
    return _standard((1 - _SPEED) * _standard(ranks) - _SPEED * _standard(speeds)), noises
