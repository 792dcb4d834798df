"""How much each parameter matters. It needs no Optuna, so that a report can ask for thousands of problems."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.search.space import in_order
from lwstune.search.trial_params import axes_of, trial_params, without_copies

UNEXPLAINED = "unexplained"

_MOST_LEVELS, _ROUNDS, _FEWEST_TRIALS = 16, 8, 3
_LEAST_RIDGE, _MOST_RIDGE = 1e-3, 1e6
# Where no value was tried twice, the trials cannot show their noise. It is then taken to be this share of a time.
_USUAL_NOISE = 0.08
# An effect counts only if its variance is this many times what noise alone would give it.
_CLEAR_EFFECT = 5.0


def importances_of(configs: Sequence[Config], times_us: Sequence[float]) -> dict[str, float]:
    """`shares_of` for the configs of trials that passed."""
    axes = axes_of(config.local_size for config in configs)
    return shares_of(without_copies([trial_params(c.local_size, c.params, axes) for c in configs]), times_us)


def shares_of(trials: Sequence[Mapping[str, Any]], times_us: Sequence[float]) -> dict[str, float]:
    """Each varied parameter's share of the times' variance, largest first, and then the rest; empty for too few.

    It fits the logarithm of the time as a sum of one effect for each parameter. Each parameter's ridge is learned
    from the data (MacKay's rule). Without that, a parameter with many values would take the credit for noise.
    """
    logs = np.log(np.maximum(np.array(times_us, float), 1e-9))
    every = dict.fromkeys(name for trial in trials for name in trial)
    varied = {name: each for name in every if (each := _levels([trial.get(name) for trial in trials])).any()}
    if len(trials) < _FEWEST_TRIALS or not np.ptp(logs) or not varied:
        return {}
    levels = list(varied.values())
    marks = np.hstack([np.eye(each.max() + 1)[each] for each in levels])
    owners = np.repeat(np.arange(len(levels)), [each.max() + 1 for each in levels])
    marks -= marks.mean(axis=0)
    usual_noise, shows_noise = _USUAL_NOISE**2 / logs.var(), len(logs) > 2 + sum(each.max() for each in levels)
    logs = (logs - logs.mean()) / logs.std()
    gram, moments, ridges = np.einsum("ij,ik->jk", marks, marks), logs @ marks, np.ones(len(levels))
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(ridges[owners]))
        weights = inverse @ moments
        freedoms = np.bincount(owners, 1 - ridges[owners] * inverse.diagonal())
        misfit = np.square(logs - marks @ weights).sum() / max(len(logs) - 1 - freedoms.sum(), 1)
        noise = misfit if shows_noise else usual_noise
        ridges = (noise * freedoms / (np.bincount(owners, weights**2) + 1e-12)).clip(_LEAST_RIDGE, _MOST_RIDGE)
    variances = np.array([np.var(weights[owners == at][each]) for at, each in enumerate(levels)])
    variances[len(logs) * variances < _CLEAR_EFFECT * noise * np.maximum(freedoms, 1)] = 0
    explained = min(variances.sum(), max(1 - noise * (len(logs) - 1) / len(logs), 0))
    shares = (explained * variances / (variances.sum() or 1)).tolist()
    return dict(sorted(zip(varied, shares, strict=True), key=lambda pair: -pair[1])) | {UNEXPLAINED: 1 - sum(shares)}


def _levels(values: Sequence[Any]) -> NDArray[np.intp]:
    """A number for each value. Where there are many values, neighbours share one."""
    distinct = in_order(values)
    number_of = {value: rank * min(_MOST_LEVELS, len(distinct)) // len(distinct) for rank, value in enumerate(distinct)}
    return np.array([number_of[value] for value in values], np.intp)
