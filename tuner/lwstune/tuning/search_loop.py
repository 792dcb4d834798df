"""One problem's way from its default config to its result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from lwstune.model.config import Config
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.record import Conclusion
from lwstune.model.result import Finalist, Trial
from lwstune.search.stopping import Overtime
from lwstune.tuning.crew import Crew
from lwstune.tuning.explorer import Explorer
from lwstune.tuning.final_round import FEWEST_ROUNDS, confirm, final_round
from lwstune.tuning.trial_runner import TrialRunner

_GUIDED_TRIALS = 40
_CHALLENGERS, _CONTENDS = 4, 1.25
_CHECKED_ROUNDS = 2


class SearchLoop:
    """`keep` gets every trial as it ends."""

    def __init__(
        self,
        bench: TrialRunner,
        crew: Crew,
        explorer: Explorer,
        default: Config,
        effort: TuneOptions,
        deadline: float,
        keep: Callable[[Trial], None],
    ) -> None:
        self._crew = crew
        self._bench, self._explorer, self._default, self._effort, self._keep = bench, explorer, default, effort, keep
        self._deadline = deadline
        self._trials: dict[Config, Trial] = {}
        self._best_us = math.inf
        self.count = 0  # of configs measured for the first time

    def search(self, known: Sequence[Trial], guesses: Sequence[Config], allowed: int) -> str:
        """Measures at most `allowed` new configs. Gives the mode that it completed; none if a limit cut it short."""
        explorer, mode = self._explorer, self._effort.mode
        self._trials = {trial.config: trial for trial in known}
        self._best_us = min((trial.time_us for trial in known if trial.time_us), default=math.inf)
        if self._default not in self._trials or not self._trials[self._default].passed:
            self._add(self._required(self._bench.measure([self._default], math.inf)[0]))
        limits = self._bench.limits(self._default)
        explorer.begin(
            list(self._trials.values()), guesses, limits.preferred_multiple if limits else 1, self._effort.seed
        )
        overtime = Overtime()
        stops_early = self._effort.trials is None and mode != Mode.EXHAUSTIVE
        while explorer.left and self.count < allowed and not self._out_of_time():
            if stops_early and overtime.is_over(explorer.settled(), self.count):
                return str(mode)
            # If everything will be measured the order hardly matters, once a good time is there to prune with.
            sweeps = not stops_early and allowed - self.count >= explorer.left and self.count >= _GUIDED_TRIALS
            rows = explorer.remaining() if sweeps else explorer.suggested(allowed - self.count)
            for row, config in explorer.admit(rows):
                if config not in self._trials:
                    self._add(self._crew.measure(config, self._best_us, None if sweeps else explorer.plan))
                explorer.tell(row, self._trials[config])
                if self._out_of_time():
                    break
        if not explorer.left:
            return Mode.EXHAUSTIVE.value
        return str(mode) if stops_early and self.count >= allowed else ""

    def finalists(self, holder: Conclusion | None) -> list[Finalist]:
        """The winner comes first. The last search's winner, if any, defends its place."""
        challengers = self._challengers()
        if holder and (trial := self._trials.get(holder.result.config)) and trial.passed:
            challengers = list(dict.fromkeys([*challengers, trial.config]))
        challengers = [config for config in challengers if config != self._default]
        finalists = final_round(self._default, challengers, self._time, self._deadline - time.monotonic())
        if median(finalists[0].samples_us) >= self._bench.short_us:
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
        trials = self._bench.sample(turns, check=hold and round_number < _CHECKED_ROUNDS, hold=hold)
        return list(map(self._time_of, trials))

    def _time_of(self, trial: Trial) -> float | None:
        if trial.passed:
            return median(trial.samples_us)
        if trial.config == self._default:
            self._required(trial)
        self._keep(trial)
        return None

    def _required(self, trial: Trial) -> Trial:
        if not trial.passed:
            raise self._bench.refusal(trial.status, trial.message)
        return trial

    def _add(self, trial: Trial) -> None:
        self._trials[trial.config] = trial
        self._best_us = min(self._best_us, trial.time_us or math.inf)
        self.count += 1
        self._keep(trial)

    def _out_of_time(self) -> bool:
        """Leaves time for the final round, with its checks."""
        round_us = (self._trials[self._default].time_us or 0) + _CHALLENGERS * self._best_us
        return time.monotonic() + (FEWEST_ROUNDS + 3 * _CHECKED_ROUNDS) * round_us / 1e6 > self._deadline
