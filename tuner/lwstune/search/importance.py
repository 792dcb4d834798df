"""How much each parameter matters. It needs no Optuna, so that a report can ask for thousands of problems."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.search.constraints import LOCAL_NAMES
from lwstune.search.space import in_order
from lwstune.search.trial_params import axes_of, trial_params, without_copies

UNEXPLAINED = "unexplained"

_MOST_LEVELS, _FEWEST_TRIALS = 16, 3
_FALSE_CREDIT = 0.02  # about how often noise alone may get a share for some parameter
_NOTHING = 1e-9

_Matrix = NDArray[np.float64]


class _Squares(NamedTuple):
    """A sum of squares, with its degrees of freedom."""

    total: float
    freedoms: int


# Trials that try each value of one parameter once cannot show their noise. It is then taken to be about 8%.
_USUAL_NOISE = _Squares(8 * 0.08**2, 8)


def importances_of(configs: Sequence[Config], times_us: Sequence[float]) -> dict[str, float]:
    """`shares_of` for the configs of trials that passed."""
    axes = axes_of(config.local_size for config in configs)
    return shares_of(without_copies([trial_params(c.local_size, c.params, axes) for c in configs]), times_us)


def shares_of(trials: Sequence[Mapping[str, Any]], times_us: Sequence[float]) -> dict[str, float]:
    """Each varied parameter's share of the times' variance, largest first, and then the rest; empty for too few.

    It is a stepwise regression of the times' logarithms. A parameter gets a share only if an F-test shows that it
    explains more than noise would.
    """
    logs = np.log(np.maximum(np.array(times_us, float), _NOTHING))
    every = dict.fromkeys(name for trial in trials for name in trial)
    varied = {name: each for name in every if (each := _levels([trial.get(name) for trial in trials])).any()}
    if len(trials) < _FEWEST_TRIALS or not np.ptp(logs) or not varied:
        return {}
    levels: dict[tuple[str, ...], NDArray[np.intp]] = {(name,): each for name, each in varied.items()}
    # What matters of a local size is often its product, whose share then goes evenly to its axes.
    if len(axes := tuple(name for name in LOCAL_NAMES if name in varied)) > 1:
        levels[axes] = _levels([math.prod(trial[name] for name in axes) for trial in trials])
    blocks = [(names, block) for names, each in levels.items() for block in _encodings(each)]
    shares = dict.fromkeys(varied, 0.0)
    for number, share in _stepwise([block for _, block in blocks], logs, len(varied)):
        for name in (names := blocks[number][0]):
            shares[name] += share / len(names)
    return dict(sorted(shares.items(), key=lambda pair: -pair[1])) | {UNEXPLAINED: max(1 - sum(shares.values()), 0)}


def _stepwise(blocks: Sequence[_Matrix], logs: _Matrix, parameters: int) -> list[tuple[int, float]]:
    """Fits the clearest block of columns until none is clear, and gives each fitted one's number and share."""
    ends = np.cumsum([block.shape[1] for block in blocks]).tolist()
    terms = {number: slice(end - blocks[number].shape[1], end) for number, end in enumerate(ends)}
    columns = np.column_stack([*blocks, logs])
    columns -= columns.mean(axis=0)
    # The last row and column are the times'. Fitting a term takes what it explains out of all the others.
    products = np.einsum("ij,ik->jk", columns, columns)
    whole = rest = _Squares(products[-1, -1], len(logs) - 1)
    noise = _without(whole, _fit(products, slice(-1))[0])
    if parameters == 1 and not noise.freedoms:
        noise = _USUAL_NOISE
    found = {}
    while terms and rest.total > _NOTHING * whole.total:
        fits = {number: _fit(products, term) for number, term in terms.items()}
        # Two strong effects hide each other in the rest, but not in the noise that a fit of all terms leaves.
        chance, best = min(
            (min(_chance(effect, _without(rest, effect)), _chance(effect, noise)), number)
            for number, (effect, _) in fits.items()
        )
        if chance > _FALSE_CREDIT / parameters:
            break
        found[best], factor = fits[best]
        products, rest = products - np.einsum("ik,jk->ij", factor, factor), _without(rest, found[best])
        del terms[best]
    by_chance = rest.total / max(rest.freedoms, 1)
    return [(n, float(max(total - freedoms * by_chance, 0) / whole.total)) for n, (total, freedoms) in found.items()]


def _encodings(levels: NDArray[np.intp]) -> list[_Matrix]:
    """Gives the columns for an effect of each value, and for a line and a parabola, which need fewer trials."""
    powers = np.column_stack([(levels / max(levels.max(), 1)) ** power for power in (1, 2)])
    return [np.eye(levels.max() + 1)[levels], powers[:, :1], powers][: levels.max()]


def _fit(products: _Matrix, term: slice) -> tuple[_Squares, _Matrix]:
    """Gives what the term's columns explain of the times, and the factor of what they explain of every column."""
    values, vectors = np.linalg.eigh(products[term, term])
    kept = values > math.sqrt(_NOTHING)
    factor = products[:, term] @ (vectors[:, kept] / np.sqrt(values[kept]))
    return _Squares(factor[-1] @ factor[-1], factor.shape[1]), factor


def _without(whole: _Squares, part: _Squares) -> _Squares:
    return _Squares(max(whole.total - part.total, _NOTHING * whole.total), whole.freedoms - part.freedoms)


def _chance(effect: _Squares, noise: _Squares) -> float:
    """Gives a close upper bound on the F-test's chance that noise alone explains this much."""
    a, b, x = noise.freedoms / 2, effect.freedoms / 2, noise.total / (noise.total + effect.total)
    # The incomplete beta function is a series whose terms fall at least by this ratio.
    if min(a, b) <= 0 or (ratio := x * max(1, (a + b) / (a + 1))) >= 1:
        return 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * (1 - ratio))


def _levels(values: Sequence[Any]) -> NDArray[np.intp]:
    """A number for each value. Where there are many values, neighbours share one."""
    distinct = in_order(values)
    number_of = {value: rank * min(_MOST_LEVELS, len(distinct)) // len(distinct) for rank, value in enumerate(distinct)}
    return np.array([number_of[value] for value in values], np.intp)
