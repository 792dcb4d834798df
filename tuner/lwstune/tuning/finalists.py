"""From a search's trials to its finalists, winner first."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from lwstune.model.config import Config
from lwstune.model.result import Finalist, Trial
from lwstune.tuning.final_round import FEWEST_ROUNDS, confirm, final_round
from lwstune.tuning.trial_runner import TrialRunner

_CHALLENGERS, _CONTENDS = 4, 1.25
_CHECKED_ROUNDS = 2


def is_late(runner: TrialRunner, deadline: float, best_us: float) -> bool:
    """Whether a search must stop now to leave time for the final round, with its checks."""
    round_us = runner.default_us + _CHALLENGERS * min(best_us, runner.default_us)
    return time.monotonic() + (FEWEST_ROUNDS + 3 * _CHECKED_ROUNDS) * round_us / 1e6 > deadline


class Finals:
    """`keep` gets the new trial of every config that falls."""

    def __init__(
        self,
        runner: TrialRunner,
        default: Config,
        trials: dict[Config, Trial],
        deadline: float,
        keep: Callable[[Trial], None],
    ) -> None:
        self._runner, self._default, self._trials, self._deadline, self._keep = runner, default, trials, deadline, keep

    def finalists(self, holder: Config | None) -> list[Finalist]:
        """The winner comes first. The last search's winner, if any, defends its place."""
        challengers = self._challengers()
        if holder and (trial := self._trials.get(holder)) and trial.passed:
            challengers = list(dict.fromkeys([*challengers, trial.config]))
        challengers = [config for config in challengers if config != self._default]
        finalists = final_round(self._default, challengers, self._time, self._deadline - time.monotonic())
        if median(finalists[0].samples_us) >= self._runner.short_us:
            return finalists
        # A held queue tells short launches apart, but its times are shorter than a program will see.
        return confirm(self._default, [each.config for each in finalists], partial(self._time, hold=False))

    def _ranked(self) -> list[Config]:
        times = {config: trial.time_us for config, trial in self._trials.items() if trial.time_us}
        return sorted(times, key=times.__getitem__)

    def _challengers(self) -> list[Config]:
        count = 1 if time.monotonic() > self._deadline else _CHALLENGERS
        ranked = [config for config in self._ranked() if config != self._default][:count]
        times = [self._trials[config].time_us or 0 for config in ranked]
        # Against the runner-up, since the best may be one falsely fast sample.
        return [config for config, each in zip(ranked, times, strict=True) if each <= _CONTENDS * times[:2][-1]]

    def _time(self, configs: Sequence[Config], round_number: int, hold: bool = True) -> list[float | None]:
        """Rounds without `hold` come last, when the finalists have had their checks."""
        turns = [(config, self._trials[config].time_us or math.inf) for config in configs]
        trials = self._runner.sample(turns, check=hold and round_number < _CHECKED_ROUNDS, hold=hold)
        return list(map(self._time_of, trials))

    def _time_of(self, trial: Trial) -> float | None:
        if trial.passed:
            return median(trial.samples_us)
        if trial.config == self._default:
            raise self._runner.refusal(trial.status, trial.message)
        self._keep(trial)
        return None
