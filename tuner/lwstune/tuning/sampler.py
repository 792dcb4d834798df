"""An Optuna sampler that picks rows of an enumerated space."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from lwstune.model.space import Space
from lwstune.tuning.features import Features, Floats, Rows
from lwstune.tuning.progress import Progress
from lwstune.tuning.surrogate import Belief, Surrogate

ROW = "row"
# A large space is scored through a pool: a fresh sample, the last pool's best, and the neighbours of the leaders.
_SAMPLE, _KEPT, _LEADERS, _NEIGHBOURS = 1024, 256, 3, 256
_MAX_MODELLED, _MAX_STEPS, _MAX_PENDING = 128, 8, 32
# So few times cannot be ranked to any purpose: until then, picks follow the expected score with some chance in it.
_STARTS, _CHANCE = 3, 0.3
# A failure may be a whim of the compiler, so it ranks behind this share of the times and not behind all.
_FAILURE_RANK = 0.6
# After first guesses, picks are charged for their distance from the leader, less with each trial.
_LEASH, _LEASHED_TRIALS = 12.0, 20
# Expected gain is divided by this power of the cost. A full power would spend a limited count of trials on one build.
_COST = 0.5

_Z = np.linspace(-8, 8, 321)
# The expected improvement of a standard normal over each of _Z.
_LOG_GAIN = np.log([z * math.erfc(-z / math.sqrt(2)) / 2 + NormalDist().pdf(z) for z in _Z])


@dataclass(frozen=True)
class Hints:
    """What is known before the search.

    `first` holds rows to try first, in order. `build_cost` is the cost of a combination of parameters that has
    not been tried, in trials of one that has.
    """

    device_kind: str = "gpu"
    preferred_multiple: int = 1
    first: Sequence[int] = ()
    build_cost: float = 0.0


@functools.cache
def _normal_scores(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)])


def _scores(times: Floats) -> Floats:
    """Normal scores of the ranks of sorted times, so that neither the unit nor a few very slow ones shape the model."""
    good = np.isfinite(times)
    times = np.where(good, times, np.nextafter(times[int(_FAILURE_RANK * good.sum())], np.inf))
    _, group, counts = np.unique(times, return_inverse=True, return_counts=True)
    scores = np.add.reduceat(_normal_scores(len(times)), np.cumsum(counts) - counts) / counts
    return np.asarray(scores[group] / (scores[group].std() or 1))


class RowSampler(BaseSampler):
    """Suggests the integer parameter `row`: the open row with the most expected gain for its cost."""

    def __init__(self, space: Space, seed: int, hints: Hints) -> None:
        self.open = np.ones(len(space), np.bool_)
        # A failure is held as an infinite time.
        self.times: dict[int, float] = {}
        self._space, self._hints = space, hints
        self._random = np.random.default_rng(seed % 2**64)
        self._features = Features(space, hints.device_kind, hints.preferred_multiple)
        self._first = deque(int(row) for row in hints.first)
        self._guess = self._features.of(np.array(hints.first[:1], np.intp))[0]
        self._progress = Progress(len(space), hints.device_kind)
        self._pending: list[int] = []
        # The pending rows that the belief has allowed for.
        self._awaited: set[int] = set()
        self._pool: Rows = np.empty(0, np.intp)
        self._stray: Floats = np.empty(0)
        self._target = 0.0
        self._kept: Rows = np.empty(0, np.intp)
        self._neighbours: dict[int, Rows] = {}
        self._surrogate = Surrogate(self._guess.shape[1])
        self._salt = self._random.integers(2**63, size=len(space.params))
        self._asked = self._unfitted = 0
        self._belief: Belief | None = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> int:
        while self._first and not self.open[self._first[0]]:
            self._first.popleft()
        row = self._first.popleft() if self._first else self._choose()
        self.open[row] = False
        self._pending.append(row)
        self._asked += 1
        return row

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        self.observe(trial.params[ROW], values[0] if values else math.inf)

    def observe(self, row: int, time: float) -> None:
        self.open[row] = False
        self.times[row] = time
        self._progress.add(time, asked=row in self._pending, guessed=row in self._hints.first)
        if row in self._pending:
            self._pending.remove(row)
        self._unfitted += 1
        self._belief = None

    def exclude(self, mask: NDArray[np.bool_]) -> None:
        self.open &= np.logical_not(mask)
        self._belief = None

    def settled(self) -> bool:
        if not self.open.any():
            return True
        return not any(self.open[row] for row in self._first) and self._progress.patience_used() >= 1

    def _choose(self) -> int:
        if self._belief is None or len(self._awaited) > 2 * _MAX_PENDING or not self.open[self._pool].any():
            self._belief = self._believe()
        for row in self._pending[-_MAX_PENDING:]:
            if row not in self._awaited:
                self._awaited.add(row)
                self._belief.expect(int(np.searchsorted(self._pool, row)))
        deviation = self._belief.deviation()
        worth = np.log(deviation) + np.interp((self._target - self._belief.mean) / deviation, _Z, _LOG_GAIN)
        if self._hints.build_cost > 0:
            # The charge fades while cheap trials gain nothing, so that other variants are tried before settling.
            charge = _COST * math.log1p(self._hints.build_cost) * max(1 - self._progress.patience_used(), 0)
            tried = self._variants(np.array([*self.times, *self._pending], np.intp))
            worth -= charge * ~np.isin(self._variants(self._pool), tried)
        if len(self._guess):
            worth -= _LEASH * max(1 - self._asked / _LEASHED_TRIALS, 0) * self._stray
        if len(self.times) < _STARTS:
            worth += _CHANCE * self._random.gumbel(size=len(worth))
        worth[~self.open[self._pool]] = -np.inf
        if len(self._pool) > _KEPT:
            self._kept = self._pool[np.argpartition(-worth, _KEPT)[:_KEPT]]
        return int(self._pool[np.argmax(worth)])

    def _variants(self, rows: Rows) -> NDArray[np.int64]:
        """A hash of each row's parameters."""
        return np.asarray(self._space.codes[rows, 1:] @ self._salt)

    def _believe(self) -> Belief:
        rows = np.fromiter(self.times, np.intp, len(self.times))
        times = np.fromiter(self.times.values(), np.float64, len(rows))
        order = np.argsort(times, kind="stable")
        if len(order) > _MAX_MODELLED:
            half = _MAX_MODELLED // 2
            order = order[np.append(np.arange(half), np.linspace(half, len(order) - 1, half).astype(np.intp))]
        rows, times = rows[order], times[order]
        self._pool = self._candidates(rows[:_LEADERS])
        self._awaited.clear()
        features, expected = self._features.of(np.append(rows, self._pool))
        known = len(rows)
        if len(self._guess):
            centre = features[0] if known and np.isfinite(times[0]) else self._guess[0]
            self._stray = np.linalg.norm(features[known:] - centre, axis=1)
        expected -= expected[:known].mean() if known else expected.min()
        scores = _scores(times) if known >= _STARTS else expected[:known]
        self._surrogate.fit(features[:known], scores - expected[:known], min(max(self._unfitted, 1), _MAX_STEPS))
        self._unfitted = 0
        belief = self._surrogate.predict(features[known:])
        belief.mean += expected[known:]
        self._target = scores.min(initial=0)
        return belief

    def _candidates(self, leaders: Rows) -> Rows:
        """All open rows if they are few; else the last round's best, the leaders' neighbours and a fresh sample."""
        drawn = self._random.integers(len(self.open), size=_SAMPLE)
        if len(self.open) <= 2 * _SAMPLE or self.open[drawn].sum() < _SAMPLE // 2:
            drawn = np.flatnonzero(self.open)
            if len(drawn) > 2 * _SAMPLE:
                drawn = self._random.choice(drawn, _SAMPLE, replace=False)
        if len(self.open) > 2 * _SAMPLE:
            drawn = np.concatenate([drawn, self._kept, *(self._near(row) for row in leaders.tolist())])
        pool = np.sort(np.append(drawn[self.open[drawn]], self._pending[-_MAX_PENDING:]).astype(np.intp))
        # Several times quicker than np.unique, which hashes.
        return np.compress(np.append(True, pool[1:] != pool[:-1]), pool)

    def _near(self, row: int) -> Rows:
        """The rows that differ from this one in the fewest parameters."""
        if row not in self._neighbours:
            codes = self._space.codes
            differences = np.zeros(len(codes), np.min_scalar_type(codes.shape[1]))
            for column in codes.T:
                differences += column != column[row]
            reach = next(n for n in range(codes.shape[1] + 1) if np.count_nonzero(differences <= n) >= _NEIGHBOURS)
            close = self._random.permutation(np.flatnonzero(differences <= reach))
            self._neighbours[row] = close[np.argsort(differences[close], kind="stable")[:_NEIGHBOURS]]
        return self._neighbours[row]
