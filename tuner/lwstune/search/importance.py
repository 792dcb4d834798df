"""How much each parameter matters. It needs no Optuna, so that a report can ask for thousands of problems."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.search.space import in_order
from lwstune.search.trial_params import axes_of, trial_params

_MOST_LEVELS, _ROUNDS, _FEWEST_TRIALS = 16, 8, 3
_LEAST_RIDGE, _MOST_RIDGE = 1e-3, 1e6


def importances_of(configs: Sequence[Config], times_us: Sequence[float]) -> dict[str, float]:
    """Shares that sum to 1, the largest first, from trials that passed; empty if these show nothing."""
    axes = axes_of(config.local_size for config in configs)
    return shares_of([trial_params(config.local_size, config.params, axes) for config in configs], times_us)


def shares_of(trials: Sequence[Mapping[str, Any]], times_us: Sequence[float]) -> dict[str, float]:
    """Fits the logarithm of the time as a sum of one effect for each parameter, and compares the effects' variances.

    Each parameter's ridge is learned from the data (MacKay's rule). Without that, a parameter with many values
    would take the credit for noise.
    """
    logs = np.log(np.maximum(np.array(times_us, float), 1e-9))
    names = list(dict.fromkeys(name for trial in trials for name in trial))
    levels = [_levels([trial.get(name) for trial in trials]) for name in names]
    if len(trials) < _FEWEST_TRIALS or not np.ptp(logs) or not any(each.any() for each in levels):
        return {}
    marks = np.hstack([np.eye(each.max() + 1)[each] for each in levels])
    owners = np.repeat(np.arange(len(names)), [each.max() + 1 for each in levels])
    marks -= marks.mean(axis=0)
    logs = (logs - logs.mean()) / logs.std()
    gram, moments, ridges = np.einsum("ij,ik->jk", marks, marks), logs @ marks, np.ones(len(names))
    for _ in range(_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(ridges[owners]))
        weights = inverse @ moments
        freedoms = np.bincount(owners, 1 - ridges[owners] * inverse.diagonal())
        noise = np.square(logs - marks @ weights).sum() / max(len(logs) - 1 - freedoms.sum(), 1)
        ridges = (noise * freedoms / (np.bincount(owners, weights**2) + 1e-12)).clip(_LEAST_RIDGE, _MOST_RIDGE)
    variances = np.array([np.var(weights[owners == at][each]) * each.any() for at, each in enumerate(levels)])
    if not variances.sum():
        return {}
    return dict(sorted(zip(names, (variances / variances.sum()).tolist(), strict=True), key=lambda pair: -pair[1]))


def _levels(values: Sequence[Any]) -> NDArray[np.intp]:
    """A number for each value. Where there are many values, neighbours share one."""
    distinct = in_order(values)
    number_of = {value: rank * min(_MOST_LEVELS, len(distinct)) // len(distinct) for rank, value in enumerate(distinct)}
    return np.array([number_of[value] for value in values], np.intp)
