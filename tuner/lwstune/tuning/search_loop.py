"""One problem's way from its default config to its result."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.result import Trial
from lwstune.search.stopping import Overtime
from lwstune.tuning.compile_pool import CompilePool
from lwstune.tuning.explorer import Explorer
from lwstune.tuning.finalists import is_late
from lwstune.tuning.trial_runner import TrialRunner

_GUIDED_TRIALS = 40
# A program's kernel is given up after this many trials and seconds without a clear gain: fewer if each is costly,
# and more once it has gained something.
_PATIENCE, _PATIENCE_AFTER_A_GAIN = [(8, 1.0), (3, 2.0)], [(4, 4.0)]
_PATIENT_LAUNCHES = 8  # a long launch has more to gain, and gets at least the time of so many
_CLEAR_GAIN = 1.08
# A rapid search may take this share of the time that the problem took to set up, since less would save little.
_RAPID_SHARE = 1 / 3


class _Gain(NamedTuple):
    """A time that was clearly better than all before it, and when it was found."""

    time_us: float
    trials: int
    moment: float


class SearchLoop:
    """Measures the configs that the explorer chooses, until the search has settled or a limit is reached.

    `keep` gets every trial as it ends.
    """

    def __init__(
        self,
        runner: TrialRunner,
        pool: CompilePool,
        explorer: Explorer,
        options: TuneOptions,
        keep: Callable[[Trial], None],
    ) -> None:
        self._runner, self._pool, self._explorer = runner, pool, explorer
        self._default, self._options, self._keep = runner.default, options, keep
        self.trials: dict[Config, Trial] = {}
        self._best_us = math.inf
        self._last_gain = _Gain(math.inf, 0, 0)
        self.count = 0  # of configs measured for the first time

    def search(self, known: Sequence[Trial], guesses: Sequence[Config], allowed: int) -> str:
        """Measures at most `allowed` new configs. Gives the mode that it completed; none if a limit cut it short."""
        explorer, mode = self._explorer, self._options.mode
        self.trials = {trial.config: trial for trial in known}
        self._best_us = min((trial.time_us for trial in known if trial.time_us), default=math.inf)
        if self._default not in self.trials or not self.trials[self._default].passed:
            self._runner.load(meanwhile=explorer.set_up)
            self._add(self._runner.require_default(self._runner.measure([self._default], math.inf)[0]))
        self._runner.default_us = min(self.trials[self._default].samples_us)
        explorer.begin(list(self.trials.values()), guesses)
        # The sampler cannot name a config that is valid but not among the space's, such as an unusual local size.
        for config in self._options.first:
            if config not in self.trials and not explorer.holds(config):
                self._add(self._runner.measure([config], self._best_us)[0])
        allowed = max(allowed, self.count + len(set(self._options.first) - self.trials.keys()))
        self._last_gain = _Gain(self._best_us, self.count, time.monotonic())
        is_rapid = mode == Mode.RAPID
        overtime = Overtime(_RAPID_SHARE * (time.monotonic() - self._runner.started) if is_rapid else None)
        stops_early = self._options.stops_early
        while explorer.left and self.count < allowed and not self._out_of_time():
            if stops_early and self._shows_no_promise():
                return str(mode)
            if stops_early and explorer.settled():
                needs_no_more = explorer.guess_holds and not is_rapid
                if needs_no_more or overtime.is_over(self.count):
                    return str(mode)
            # If everything will be measured the order hardly matters, once a good time is there to prune with.
            measures_all = not (stops_early or self._options.budget) and allowed - self.count >= explorer.left
            sweeps = measures_all and self.count >= _GUIDED_TRIALS
            rows = explorer.remaining() if sweeps else explorer.suggested(allowed - self.count)
            if not rows and not sweeps:
                # The caller's sampler has proposed all that it ever will.
                if not measures_all:
                    return ""
                rows, sweeps = explorer.remaining(), True
            for row, config in explorer.admit(rows):
                if config not in self.trials:
                    self._add(self._pool.measure(config, self._best_us, None if sweeps else explorer.plan))
                explorer.tell(row, self.trials[config])
                if self._out_of_time():
                    break
        if not explorer.left:
            return Mode.EXHAUSTIVE.value
        return str(mode) if stops_early and self.count >= allowed else ""

    def counts(self) -> Counts:
        return self._explorer.counts(self.trials.values())

    def _shows_no_promise(self) -> bool:
        """Whether a program's kernel has cost a good deal since it last gained. Nobody asked for this one by name."""
        if not self._runner.only_rewrites:
            return False
        best_us, trials, moment = self._last_gain
        patience = _PATIENCE_AFTER_A_GAIN if _CLEAR_GAIN * best_us < self._runner.default_us else _PATIENCE
        spent, least = time.monotonic() - moment, _PATIENT_LAUNCHES * self._runner.default_us / 1e6
        return any(self.count - trials >= count and spent > max(seconds, least) for count, seconds in patience)

    def _add(self, trial: Trial) -> None:
        self.trials[trial.config] = trial
        self._best_us = min(self._best_us, trial.time_us or math.inf)
        self.count += 1
        if _CLEAR_GAIN * self._best_us < self._last_gain.time_us:
            self._last_gain = _Gain(self._best_us, self.count, time.monotonic())
        self._keep(trial)

    def _out_of_time(self) -> bool:
        return is_late(self._runner, self._best_us)
