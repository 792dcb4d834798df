"""From a search's trials to its finalists: the fastest configs that are also right on further inputs."""

from __future__ import annotations

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import mul
from statistics import median

from lwstune.model.config import Config
from lwstune.model.result import Finalist, Trial
from lwstune.tuning.examiner import Examiner, runs_of_an_exam
from lwstune.tuning.final_round import FEWEST_ROUNDS, confirm, final_round
from lwstune.tuning.part_timing import UNCHECKED
from lwstune.tuning.rewrite_checks import RewriteChecks
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.worker.messages import STEADY_US, Kind

_CHALLENGERS, _HURRIED_CHALLENGERS, _CONTENDS = 4, 2, 1.25
# A default that is this far behind, and not short, is not timed in every round.
_OUTCLASSED, _NOT_SHORT_US, _FEW_ROUNDS = 2.0, 200.0, 3
# A few rounds prove this gain on a launch this long.
_CLEAR_GAIN, _LONG_US = 1.25, 20_000.0
_SCALAR_TRIALS, _HOPED_GAIN = 4, 8
# A launch that takes this long is measured well enough in the search to tell a contender.
_COSTLY_US, _WORTHWHILE = 4_000.0, 0.97
_GRACE_SECONDS = 0.3  # that they may run beyond a budget
# What the further inputs may take for the finalists that did not win, and for all the configs below the finalists.
_SPARE_SECONDS, _SWEEP_SECONDS = 0.008, 0.2
_SPARE_SECONDS_ON_CPU, _SWEEP_SECONDS_ON_CPU = 0.03, 1.0
_SPARE_SHARE = 0.06  # of the tuning's time so far


def is_late(runner: TrialRunner, best_us: float) -> bool:
    """Whether a search must stop now to leave time for one challenger's final round and further inputs."""
    default_us = runner.default_us
    if best_us > _WORTHWHILE * default_us:
        best_us = default_us / _HOPED_GAIN  # without a gain, there will be no final round
    rounds_us = sum(map(mul, _turns(default_us, best_us, FEWEST_ROUNDS), (default_us, best_us)))
    scalars = _SCALAR_TRIALS if runner.problem.identity.scalars else 0
    own_runs, default_runs = runs_of_an_exam(runner)
    exam = (own_runs + scalars) * runner.run_seconds(best_us)
    exam += (default_runs + scalars) * runner.run_seconds(default_us)
    exam += runner.build_seconds * (2 if runner.only_rewrites else 1)
    # A long launch is too coarse a step to end on the deadline, and may use the time up to the cutoff.
    grace = max(_GRACE_SECONDS, min(2 * default_us / 1e6, runner.budget.overrun))
    return max(rounds_us / 1e6 + exam - grace, 0) > runner.budget.left


def _turns(default_us: float, fastest_us: float, otherwise: float) -> tuple[float, float]:
    """How often the final round times the default and a challenger. A clear gain on a long launch needs few turns."""
    if default_us <= max(_NOT_SHORT_US, _OUTCLASSED * fastest_us):
        turns = _FEW_ROUNDS if default_us > max(_LONG_US, _CLEAR_GAIN * fastest_us) else otherwise
        return turns, turns
    if default_us > STEADY_US:
        return 0, _FEW_ROUNDS
    return 1 if default_us > _LONG_US else _FEW_ROUNDS, _FEW_ROUNDS if fastest_us > _LONG_US else otherwise


class Finals:
    """Races and examines a problem's best configs. `keep` gets the new trial of each that falls, as `trials` does."""

    def __init__(
        self, runner: TrialRunner, trials: Mapping[Config, Trial], keep: Callable[[Trial], None], hurried: bool = False
    ) -> None:
        self.runner, self.trials, self._keep = runner, dict(trials), keep
        self.examiner, self._hurried = Examiner(runner), hurried
        self.rewrites = RewriteChecks(runner, self._replace)
        self._default, self._examined = runner.default, {runner.default}

    def finalists(
        self, stored: Config | None, search_on: Callable[[list[Trial]], Mapping[Config, Trial]]
    ) -> list[Finalist]:
        """Gives the finalists, the winner first. The last search's winner, `stored`, defends its place.

        If the winner falls, the search was misled by a wrong config, and `search_on` takes it up with the truth.
        """
        if self.runner.findings.data_hides_faults and not self.runner.only_rewrites:
            leader = self.ranked()[:1]
            self._sweep([Kind.CONSTANT, Kind.NOISE])
            if self.ranked()[:1] != leader:
                self.trials = dict(search_on(list(self.trials.values())))
        finalists = self.race(self._challengers(stored))
        spare = _SPARE_SECONDS_ON_CPU if self.runner.on_cpu else _SPARE_SECONDS
        spare = 0 if self._hurried else min(spare, _SPARE_SHARE * (time.monotonic() - self.runner.started))
        others = self._affordable([each.config for each in finalists[1:]], spare)
        if not self.examine([finalists[0].config, *others]):
            self._sweep()
        if not self.trials[finalists[0].config].passed:
            self.trials = dict(search_on(list(self.trials.values())))
            while not self.examine(challengers := self._challengers(stored)):
                if self.runner.budget.left < 0:
                    challengers = [each for each in self.ranked() if each in self._examined][:1]
                    break
                self._sweep()
            finalists = self.race(challengers)
        if not self.rewrites.check(finalists[0].config):
            finalists = self.race(self._successor(finalists[0].config))
        return [each for each in finalists if self.trials[each.config].passed]

    def examine(self, configs: Iterable[Config]) -> bool:
        """Runs the further inputs on those that have not had them. Says whether all are right."""
        new = [config for config in dict.fromkeys(configs) if config not in self._examined]
        failures = self.examiner.examine(new)
        self._examined.update(new)
        for trial in failures:
            self._replace(trial)
        return not failures

    def race(self, challengers: Sequence[Config]) -> list[Finalist]:
        """Holds the final round. The winner comes first, and is the default unless another is proven faster."""
        challengers = [config for config in challengers if self._is_right(config)]
        default, usual = self._default, self.trials[self._default]
        default_us = usual.time_us or math.inf
        if not challengers and default_us > _NOT_SHORT_US:
            return [Finalist(default, usual.samples_us)]
        fastest_us = min((self.trials[config].time_us or math.inf for config in challengers), default=math.inf)
        default_turns, turns = _turns(default_us, fastest_us, math.inf)
        fresh: dict[Config, list[float]] = defaultdict(list, {} if default_turns else {default: [default_us]})

        def timer(configs: Sequence[Config], _round_number: int, hold: bool = True) -> list[float | None]:
            """Times the configs in turn. One that has had its turns answers with its usual time."""
            left = {c: (default_turns if c == default else turns) - len(fresh[c]) for c in configs}
            timed = [n for n, config in enumerate(configs) if configs[:n].count(config) < left[config]]
            times = dict(zip(timed, self._time([configs[n] for n in timed], hold), strict=True))
            for n, each in times.items():
                fresh[configs[n]] += [each] if each else []
            return [times[n] if n in times else median(fresh[config]) for n, config in enumerate(configs)]

        seconds = 0 if self._hurried else self.runner.budget.left
        finalists = final_round(default, challengers, timer, seconds)
        if median(finalists[0].samples_us) < self.runner.short_us:
            # A held queue tells short launches apart, but its times are shorter than a program will see.
            finalists = confirm(default, [each.config for each in finalists], partial(timer, hold=False))
        spared = {each.config for each in finalists if (default_turns if each.config == default else turns) < math.inf}
        return [Finalist(config, tuple(fresh[config]) if config in spared else own) for config, own in finalists]

    def time_in_turn(self) -> None:
        """Gives every config that has passed fresh samples, which can be compared."""
        samples: dict[Config, list[float]] = {config: [] for config in (self._default, *self.ranked())}
        order = list(samples) * (_FEW_ROUNDS if self.runner.default_us > _NOT_SHORT_US else FEWEST_ROUNDS)
        for config, sample in zip(order, self._time(order), strict=True):
            samples[config] += [sample] if sample else []
        for config in (config for config in samples if self.trials[config].passed):
            self.trials[config] = replace(self.trials[config], samples_us=tuple(samples[config]))

    def ranked(self) -> list[Config]:
        """Those that have passed, fastest first, without the default."""
        times = {config: trial.time_us for config, trial in self.trials.items() if trial.time_us}
        return sorted(times.keys() - {self._default}, key=lambda config: (times[config], str(config)))

    def _challengers(self, stored: Config | None) -> list[Config]:
        ranked = self.ranked()[: _HURRIED_CHALLENGERS if self._hurried else _CHALLENGERS]
        times = [self.trials[config].time_us or 0 for config in ranked]
        # Against the runner-up, since the best may be one falsely fast sample.
        limit = _CONTENDS * max(times[:2], default=0)
        challengers = [config for config, each in zip(ranked, times, strict=True) if each <= limit]
        if times and times[0] > _COSTLY_US:
            worthwhile = _WORTHWHILE * min(self.trials[self._default].samples_us)
            challengers = [c for c in challengers[:_HURRIED_CHALLENGERS] if min(self.trials[c].samples_us) < worthwhile]
        if 2 * FEWEST_ROUNDS * sum(times) / 1e6 > self.runner.budget.left:
            return challengers[:1]
        return list(dict.fromkeys([*challengers, *([stored] if stored and stored in self.ranked() else [])]))

    def _successor(self, fallen: Config) -> list[Config]:
        """The fastest config that passes all checks, if any, once the winner has failed those of a rewrite."""
        # The search may have passed over those that assume less, and a program's own kernel in other groups.
        space = self.runner.space if self.runner.only_rewrites else ()
        regrouped = [each for each in space if each.params == self._default.params and fallen.params != each.params]
        for config in (*self.runner.problem.fallbacks(fallen), *regrouped):
            if config not in self.trials and self.rewrites.is_worth_checking(config):
                self._replace(self.runner.measure([config], math.inf)[0])
        for config in self.ranked():
            if (self.trials[config].time_us or 0) >= (self.trials[self._default].time_us or 0):
                break
            is_open = self.rewrites.is_worth_checking(config) and self._is_right(config)
            if is_open and self.rewrites.check(config) and self.examine([config]):
                return [config]
        return []

    def _is_right(self, config: Config) -> bool:
        """Whether a config is right on the caller's data. One that was ruled out unchecked is measured now."""
        if self.trials[config].message == UNCHECKED:
            self._replace(self.runner.measure([config], math.inf)[0])
        return self.trials[config].passed

    def _sweep(self, kinds: Collection[Kind] | None = None) -> None:
        """Examines the fastest configs, as far as that is cheap. Where one has hidden a fault, many may have."""
        allowed = _SWEEP_SECONDS_ON_CPU if self.runner.on_cpu else _SWEEP_SECONDS
        affordable = self._affordable(self.ranked(), allowed)
        if kinds is None:
            self.examine(affordable)
        else:
            for trial in self.examiner.examine(affordable, kinds):
                self._replace(trial)

    def _affordable(self, configs: Sequence[Config], seconds: float) -> list[Config]:
        """The first of those not yet examined, as many as should take this long."""
        seconds = min(seconds, self.runner.budget.left / 2)
        waiting = [config for config in configs if config not in self._examined]
        runs = itertools.accumulate(self.runner.run_seconds(self.trials[each].time_us or math.inf) for each in waiting)
        return [
            config for config, run in zip(waiting, runs, strict=True) if runs_of_an_exam(self.runner)[0] * run < seconds
        ]

    def _time(self, configs: Sequence[Config], hold: bool = True) -> list[float | None]:
        turns = [(config, self.trials[config].time_us or math.inf) for config in configs]
        trials = self.runner.sample(turns, hold=hold)
        for trial in trials:
            if not trial.passed:
                self._replace(trial)
        return [median(trial.samples_us) if trial.passed else None for trial in trials]

    def _replace(self, trial: Trial) -> None:
        self.trials[trial.config] = self.runner.require_default(trial)
        self._keep(trial)
