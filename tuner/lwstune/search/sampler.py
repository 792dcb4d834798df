"""lwstune's own Optuna sampler. docs/internals.md explains its model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from lwstune.search.candidates import Candidates, Rows
from lwstune.search.features import Features, Floats
from lwstune.search.optuna_import import optuna
from lwstune.search.pool import Pool
from lwstune.search.scores import scores_of
from lwstune.search.surrogate import Belief, Surrogate
from lwstune.search.trial_params import Params

Distribution = optuna.distributions.BaseDistribution
_State = optuna.trial.TrialState

_MAX_MODELLED, _MAX_STEPS, _MAX_PENDING = 128, 4, 32
# The weights are fitted again when the count of times has grown by this share.
_GROWTH = 0.2
# The first picks have some chance in them.
_STARTS, _CHANCE = 3, 0.35
# Standard deviations of the score for a unit of expected handicap, and the count of times that halves them.
# Less can be expected of a CPU, where the compiler decides more than the hardware does.
_TRUST, _TRUST_ON_CPU, _HALF_TRUST = 2.6, 1.2, 25
# After first guesses, picks are charged for their distance from the leader, less with each trial. That ends well
# within the patience, so that no search settles beside a poor guess without looking further.
_DISTANCE_COST, _LOCAL_TRIALS = 12.0, 8
# Expected gain is divided by this power of the cost. A full power would spend a limited count of trials on one build.
_COST = 0.5

_Z = np.linspace(-8, 8, 321)
# The expected improvement of a standard normal over each of _Z.
_LOG_GAIN = np.log([z * math.erfc(-z / math.sqrt(2)) / 2 + NormalDist().pdf(z) for z in _Z])


@dataclass(frozen=True)
class Hints:
    """What is known before the search."""

    device_kind: str = "gpu"
    preferred_multiple: int = 1
    # The cost of a combination of parameters that has not been tried, in trials of one that has.
    build_cost: float = 0.0
    hurried: bool = False


class _Choices(optuna.distributions.CategoricalDistribution):
    """Optuna copies, compares and scans a distribution in every trial. This one never changes, so it skips that."""

    def __init__(self, choices: Sequence[Any]) -> None:
        super().__init__(choices)
        self._codes = {choice: code for code, choice in enumerate(choices)}

    def to_internal_repr(self, param_value_in_external_repr: Any) -> float:
        return self._codes[param_value_in_external_repr]

    def __deepcopy__(self, memo: object) -> _Choices:
        return self

    def __eq__(self, other: object) -> bool:
        return self is other or super().__eq__(other)


class ModelSampler(optuna.samplers.BaseSampler):
    """Proposes the open candidate with the most expected gain for its cost. It learns from the study's trials.

    `staleness` tells how long trials have gained nothing, from 0 to 1.
    """

    def __init__(
        self, candidates: Candidates, random: np.random.Generator, hints: Hints, staleness: Callable[[], float]
    ) -> None:
        self._candidates, self._random, self._hints, self._staleness = candidates, random, hints, staleness
        self.distributions: dict[str, Distribution] = {
            name: _Choices(choices) for name, choices in candidates.naming.choices.items()
        }
        self.proposal: Params = {}
        features = Features(candidates.space, candidates.codes, hints.device_kind, hints.preferred_multiple)
        self._pool = Pool(candidates, features, random)
        # A failure is held as an infinite time.
        self._times: dict[int, float] = {}
        # The row of each running trial, by its number; the count of the study's trials that have been read.
        self._running: dict[int, int] = {}
        self._read = self._asked = 0
        self._guess: int | None = None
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
        # The variant of each row of the pool, and whether no trial has had it.
        self._variants = np.zeros(0, np.int64)
        self._unbuilt = np.zeros(0, np.bool_)

    def stay_near(self, guess: int) -> None:
        """The search starts from guesses, so its first picks lean towards the best of them."""
        self._guess = guess

    def before_trial(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        self._asked += 1

    def infer_relative_search_space(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial
    ) -> dict[str, Distribution]:
        return self.distributions

    def sample_relative(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial, search_space: dict[str, Distribution]
    ) -> Params:
        trials = study.get_trials(deepcopy=False)
        for number in [*self._running, *range(self._read, trial.number)]:
            self._learn(trials[number])
        self._read = trial.number
        self.proposal = self._candidates.params_of(self._choose())
        return self.proposal

    def sample_independent(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial, param_name: str, param_distribution: Distribution
    ) -> Any:
        raise ValueError(f"the space has no parameter {param_name} with the distribution {param_distribution}")

    @property
    def _pending(self) -> list[int]:
        return list(self._running.values())

    def _learn(self, trial: optuna.trial.FrozenTrial) -> None:
        if trial.number not in self._running:
            if (row := self._candidates.row_with(trial.params)) is None:
                return
            self._running[trial.number], self._candidates.open[row] = row, False
            if self._belief and self._hints.build_cost > 0:
                self._unbuilt &= self._variants != self._candidates.variants_of(row)
        if trial.state.is_finished():
            row = self._running.pop(trial.number)
            # A pruned trial was withdrawn before it ran.
            if trial.state != _State.PRUNED:
                if row in self._times:
                    self._belief = None
                self._times[row] = math.inf if trial.value is None else trial.value
                self._fresh.append(row)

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
        margin = (self._targets - mean) / deviation
        pool.worth = np.log(deviation) + np.interp(margin, _Z, _LOG_GAIN) - self._charges()
        if len(self._times) < _STARTS:
            pool.worth += _CHANCE * self._random.gumbel(size=len(pool.rows))
        pool.worth[~self._candidates.open[pool.rows]] = -np.inf
        return int(pool.rows[pool.worth.argmax()])

    def _charges(self) -> Floats:
        """What needing a build, and straying from the leader, take from the logarithm of each row's worth."""
        charges = np.zeros(len(self._pool.rows))
        if self._hints.build_cost > 0:
            # The charge fades while cheap trials gain nothing, so that other variants are tried before settling.
            fading = max(1 - self._staleness(), 0)
            charges += _COST * math.log1p(self._hints.build_cost) * fading * self._unbuilt
        if self._guess is not None and (faded := (self._asked - 1) / _LOCAL_TRIALS) < 1:
            place = self._pool.description.place
            centre = place[:, self._pool.rows.searchsorted(self._best()), None]
            charges += _DISTANCE_COST * (1 - faded) * np.linalg.norm(place - centre, axis=0)
        return charges

    def _best(self) -> int:
        """The fastest row; until one has passed, the first guess if there is one."""
        row = min(self._times, key=self._times.__getitem__, default=0)
        return row if self._guess is None or math.isfinite(self._times.get(row, math.inf)) else self._guess

    def _score(self, known: Rows) -> Floats:
        """Scores the modelled rows, which lie at `known` in the pool, and returns their noises."""
        trust = _TRUST_ON_CPU if self._hints.device_kind == "cpu" else _TRUST
        expected = trust / (1 + len(self._times) / _HALF_TRUST) * self._pool.description.expected
        expected -= expected[known].sum() / len(known) if len(known) else expected.min()
        scores, noises = scores_of(np.array([self._times[row] for row in self._modelled], np.float64))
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
            and self._candidates.open[pool.rows].any()
            and pool.holds([*self._fresh, *(set(self._pending[-_MAX_PENDING:]) - self._awaited)])
        )

    def _believe(self) -> Belief:
        pool, steps = self._pool, min(len(self._modelled) + len(self._fresh) - self._fitted, _MAX_STEPS)
        rows = np.array(sorted(self._times, key=self._times.__getitem__), np.intp)
        if len(rows) > _MAX_MODELLED:
            half = _MAX_MODELLED // 2
            rows = rows[np.append(np.arange(half), np.linspace(half, len(rows) - 1, half).astype(np.intp))]
        self._modelled, self._fitted, self._leader = rows.tolist(), len(rows), self._best()
        self._fresh.clear()
        self._awaited.clear()
        pool.renew(np.append(rows, [self._leader, *self._pending[-_MAX_PENDING:]]), rows)
        if self._hints.build_cost > 0:
            self._variants = self._candidates.variants_of(pool.rows)
            tried = self._candidates.variants_of(np.array([*self._times, *self._pending], np.intp))
            self._unbuilt = ~np.isin(self._variants, tried)
        known = pool.rows.searchsorted(rows)
        noises = self._score(known)
        self._surrogate.fit(pool.description.take(known), self._surprises, noises, steps)
        return self._surrogate.believe(pool.description, known, math.ceil(_GROWTH * len(rows)) + 2 * _MAX_PENDING)
