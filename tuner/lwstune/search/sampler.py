"""An Optuna sampler that picks rows of an enumerated space."""

from __future__ import annotations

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
from lwstune.search.features import Features, Floats, Rows
from lwstune.search.pool import Pool
from lwstune.search.scores import scores_of
from lwstune.search.stopping import Progress
from lwstune.search.surrogate import Belief, Surrogate

ROW = "row"
_MAX_MODELLED, _MAX_STEPS, _MAX_PENDING = 128, 4, 32
# The weights are fitted again when the count of times has grown by this share.
_GROWTH = 0.2
# The first picks have some chance in them.
_STARTS, _CHANCE = 3, 0.35
# Standard deviations of the score for a unit of expected handicap, and the count of times that halves them.
# Less can be expected of a CPU, where the compiler decides more than the hardware does.
_TRUST, _TRUST_ON_CPU, _HALF_TRUST = 2.6, 1.2, 25
# The model is surer than it should be, since it is fitted to the configs that it chose.
_DOUBT = 1.15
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


class RowSampler(BaseSampler):
    """Suggests the integer parameter `row`: the open row with the most expected gain for its cost."""

    def __init__(self, space: Space, seed: int, hints: Hints) -> None:
        self.open = np.ones(len(space), np.bool_)
        # A failure is held as an infinite time.
        self.times: dict[int, float] = {}
        self._hints = hints
        self._random = np.random.default_rng(seed % 2**64)
        self._features = Features(space, hints.device_kind, hints.preferred_multiple)
        self._pool = Pool(space, self._features, self._random)
        self._first = deque(int(row) for row in hints.first)
        self._progress = Progress(len(space), hints.device_kind)
        self._pending: list[int] = []
        self._asked = 0
        self._surrogate = Surrogate()
        self._belief: Belief | None = None
        # The rows whose times the belief holds, in its order; those that it lacks; the pending ones that it allows for.
        self._modelled: list[int] = []
        self._fresh: list[int] = []
        self._awaited: set[int] = set()
        # Beyond what was expected: the scores of the modelled rows, and what each row of the pool needs for a record.
        self._surprises: Floats = np.zeros(0)
        self._targets: Floats = np.zeros(0)
        self._fitted = 0
        self._leader = -1
        # Which rows of the pool have a variant that was not asked or told.
        self._unbuilt = np.zeros(0, np.bool_)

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
        self._close(row)
        self._pending.append(row)
        self._asked += 1
        return row

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        self.observe(trial.params[ROW], values[0] if values else math.inf)

    def observe(self, row: int, time: float) -> None:
        self._close(row)
        if row in self.times:
            self._belief = None
        self.times[row] = time
        self._fresh.append(row)
        self._progress.add(time, asked=row in self._pending, guessed=row in self._hints.first)
        if row in self._pending:
            self._pending.remove(row)

    def exclude(self, mask: NDArray[np.bool_]) -> None:
        self.open &= np.logical_not(mask)
        if not self._pool.is_whole:
            self._belief = None

    def settled(self) -> bool:
        if not self.open.any():
            return True
        return not any(self.open[row] for row in self._first) and self._progress.patience_used() >= 1

    def _close(self, row: int) -> None:
        self.open[row] = False
        if self._belief and self._hints.build_cost > 0:
            self._unbuilt &= self._pool.variants != self._pool.variants_of(np.array([row]))

    def _choose(self) -> int:
        pool = self._pool
        if self._belief is None or self._is_stale():
            self._belief = self._believe()
        elif self._fresh:
            self._modelled += self._fresh
            known = pool.rows.searchsorted(self._modelled)
            noises = self._score(known)
            for at in range(-len(self._fresh), 0):
                self._belief.add(known[at], noises[at])
            self._fresh.clear()
            self._awaited.clear()
        for row in self._pending[-_MAX_PENDING:]:
            if row not in self._awaited:
                self._awaited.add(row)
                self._belief.expect(int(pool.rows.searchsorted(row)))
        mean, deviation = self._belief.predict(self._surprises)
        deviation *= _DOUBT
        margin = (self._targets - mean) / deviation
        pool.worth = np.log(deviation) + np.interp(margin, _Z, _LOG_GAIN) - self._charges()
        if len(self.times) < _STARTS:
            pool.worth += _CHANCE * self._random.gumbel(size=len(pool.rows))
        pool.worth[~self.open[pool.rows]] = -np.inf
        return int(pool.rows[pool.worth.argmax()])

    def _charges(self) -> Floats:
        """What needing a build, and straying from the leader, take from the logarithm of each row's worth."""
        charges = np.zeros(len(self._pool.rows))
        if self._hints.build_cost > 0:
            # The charge fades while cheap trials gain nothing, so that other variants are tried before settling.
            fading = max(1 - self._progress.patience_used(), 0)
            charges += _COST * math.log1p(self._hints.build_cost) * fading * self._unbuilt
        if len(self._hints.first) and self._asked < _LEASHED_TRIALS:
            place = self._pool.description.place
            centre = place[:, self._pool.rows.searchsorted(self._best()), None]
            charges += _LEASH * (1 - self._asked / _LEASHED_TRIALS) * np.linalg.norm(place - centre, axis=0)
        return charges

    def _best(self) -> int:
        """The fastest row; until one has passed, the first guess if there is one."""
        row = min(self.times, key=self.times.__getitem__, default=0)
        return row if math.isfinite(self.times.get(row, math.inf)) else int(next(iter(self._hints.first), row))

    def _score(self, known: Rows) -> Floats:
        """Scores the modelled rows, which lie at `known` in the pool, and returns their noises."""
        trust = _TRUST_ON_CPU if self._hints.device_kind == "cpu" else _TRUST
        expected = trust / (1 + len(self.times) / _HALF_TRUST) * self._pool.description.expected
        expected -= expected[known].sum() / len(known) if len(known) else expected.min()
        scores, noises = scores_of(np.array([self.times[row] for row in self._modelled], np.float64))
        self._surprises, self._targets = scores - expected[known], scores.min(initial=0) - expected
        return noises

    def _is_stale(self) -> bool:
        pool = self._pool
        if len(self._modelled) + len(self._fresh) - self._fitted >= max(_GROWTH * self._fitted, 1):
            return True
        if len(self._awaited) > _MAX_PENDING:
            return True
        return not pool.is_whole and not (
            self._leader == self._best()
            and self.open[pool.rows].any()
            and pool.holds([*self._fresh, *(set(self._pending[-_MAX_PENDING:]) - self._awaited)])
        )

    def _believe(self) -> Belief:
        pool, steps = self._pool, min(len(self._modelled) + len(self._fresh) - self._fitted, _MAX_STEPS)
        rows = np.array(sorted(self.times, key=self.times.__getitem__), np.intp)
        if len(rows) > _MAX_MODELLED:
            half = _MAX_MODELLED // 2
            rows = rows[np.append(np.arange(half), np.linspace(half, len(rows) - 1, half).astype(np.intp))]
        self._modelled, self._fitted, self._leader = rows.tolist(), len(rows), self._best()
        self._fresh.clear()
        self._awaited.clear()
        pool.renew(self.open, np.append(rows, [self._leader, *self._pending[-_MAX_PENDING:]]), rows)
        if self._hints.build_cost > 0:
            self._unbuilt = ~np.isin(pool.variants, pool.variants_of(np.array([*self.times, *self._pending], np.intp)))
        known = pool.rows.searchsorted(rows)
        noises = self._score(known)
        self._surrogate.fit(pool.description.take(known), self._surprises, noises, steps)
        return self._surrogate.believe(pool.description, known, math.ceil(_GROWTH * len(rows)) + 2 * _MAX_PENDING)
