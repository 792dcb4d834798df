"""Tunes problems on one device and keeps what it finds. Every kind of problem takes this path."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from statistics import median
from typing import Protocol

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.launch import launch_digest
from lwstune.model.options import CONFIRMED, Mode, TuneOptions
from lwstune.model.record import REFERENCED, Conclusion, History, Record
from lwstune.model.result import Finalist, Result, Trial
from lwstune.model.source import digest_of
from lwstune.opencl.devices import address_of
from lwstune.tuning.compile_pool import CompilePool, Compilers, warm_up
from lwstune.tuning.device_lock import device_lock
from lwstune.tuning.evidence import gather_evidence, is_current
from lwstune.tuning.finalists import Finals, is_late
from lwstune.tuning.given_configs import bears_out, completed, try_configs
from lwstune.tuning.memory_limits import require_room
from lwstune.tuning.problem import Problem
from lwstune.tuning.progress import log, progress_line
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.tuning.worker_process import Worker

_SAVE_SECONDS = 0.5


class ResultStore(Protocol):
    """The store, or a stand-in for one that is on another machine."""

    def history(self, device: DeviceKey, identity: Identity) -> History: ...

    def save(self, record: Record) -> None: ...


class _NoStore:
    def history(self, device: DeviceKey, identity: Identity) -> History:
        return History()

    def save(self, record: Record) -> None:
        pass


class _Journal:
    """Saves trials a batch at a time."""

    def __init__(self, store: ResultStore, blank: Record, watch: Callable[[Trial], None] | None) -> None:
        self._store, self._blank, self._watch = store, blank, watch
        self._unsaved: list[Trial] = []
        self._saved_at = time.monotonic()

    def add(self, trial: Trial) -> None:
        self._unsaved.append(trial)
        if self._watch:
            self._watch(trial)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self, conclusion: Conclusion | None = None) -> None:
        if self._unsaved or conclusion:
            self._store.save(replace(self._blank, trials=tuple(self._unsaved), conclusion=conclusion))
            self._unsaved, self._blank = [], replace(self._blank, restart=False)
        self._saved_at = time.monotonic()


class Tuner:
    """The device's worker outlives it, and waits for more work."""

    def __init__(self, device: cl.Device, store: ResultStore) -> None:
        self.device = Device.of(device)
        self.worker = Worker.shared(address_of(device))
        self._compilers, self._store = Compilers.shared(device), store
        self._opencl_device = device

    def tune(
        self, problem: Problem, options: TuneOptions, checks: str = "", watch: Callable[[Trial], None] | None = None
    ) -> Result:
        """`checks` describes how outputs are judged: trials that were judged otherwise are run again."""
        if options.cold:
            checks = f"{checks} cold".lstrip()
        if not options.only_first:
            options = replace(options, first=[completed(problem, self.device, config) for config in options.first])
        with progress_line(problem.identity.config_id, options.trials) as show:
            result = self._conclude(problem, options, checks, watch or show).result
        if result.trials:
            log.info("tuned %s", result.headline)
        return result

    def _conclude(
        self, problem: Problem, options: TuneOptions, checks: str, watch: Callable[[Trial], None] | None
    ) -> Conclusion:
        start, device, identity = time.monotonic(), self.device, problem.identity
        require_room(problem, device)
        default = problem.default(device)
        if not problem.launches(default, device):
            raise InputError(f"{identity.config_id} is empty, so there is nothing to tune")
        runner = TrialRunner(self.worker, self._compilers, problem, device, options.timeout, options.cold)
        searched = digest_of(runner.space.digest(), str(default))
        if not self.worker.has_worked and (options.force or self._is_new(identity)):
            warm_up(self._opencl_device, problem, options)
            # Meanwhile, this process does what needs no worker.
            if not options.only_first:
                import_module("lwstune.tuning.explorer")
            runner.read_data()
        seconds = (options.budget or math.inf) - (time.monotonic() - start)
        # The history is read under the lock, so that a second tuner finds what the first has just stored.
        with self._reserved(runner):
            runner.deadline = time.monotonic() + seconds
            history = self._store.history(device.key, identity)
            if not options.force and (covering := _covering(runner, history, checks, searched, options)):
                return covering
            holder = history.conclusion
            restart = options.force or history.checks != checks or not _still_right(runner, history)
            if holder and not restart and _is_enough(history, searched, options):
                if history.superseded:
                    self._store.save(Record(device, identity, checks))
                return holder

            self.worker.require_health()
            gbps = runner.copy_gbps() if identity.bytes_moved and not history.bandwidth_known else None
            journal = _Journal(self._store, Record(device, identity, checks, restart=restart, copy_gbps=gbps), watch)
            if restart:
                history = replace(history, trials=(), conclusion=holder and holder._replace(space="", mode=""))
            conclusion = None

            def keep(trial: Trial) -> None:
                journal.add(runner.with_costs(trial))

            try:
                conclusion, history = _confirm(runner, options, history, checks, searched, keep)
                if conclusion is None:
                    with closing(CompilePool(runner, self._compilers, options)) as pool:
                        conclusion = _search(runner, pool, options, history, searched, keep)
            finally:
                journal.save(conclusion)
        return conclusion

    def examine(
        self, problem: Problem, configs: Sequence[Config], options: TuneOptions, timed: bool, thorough: bool = True
    ) -> dict[Config, Trial]:
        """The verdicts on the default and a few configs, further inputs included. Nothing is stored.

        With `timed`, their samples are taken in turn, so that they can be compared. Without `thorough`, further
        inputs are used only where the caller's data is known to hide faults.
        """
        require_room(problem, self.device)
        runner = TrialRunner(self.worker, self._compilers, problem, self.device, options.timeout, options.cold)
        with self._reserved(runner):
            runner.build([runner.default, *configs])
            trials = {config: runner.check(config) for config in dict.fromkeys([runner.fit_default(), *configs])}
            if not (own := trials[runner.default]).passed:
                raise runner.refusal(own.status, own.message)
            finals = Finals(runner, trials, lambda _: None)
            if timed:
                finals.time_in_turn()
            if thorough or runner.findings.data_hides_faults:
                finals.examine(finals.ranked())
            return {config: runner.with_costs(trial) for config, trial in finals.trials.items()}

    def _is_new(self, identity: Identity) -> bool:
        history = self._store.history(self.device.key, identity)
        return not (history.conclusion or history.covering)

    @contextmanager
    def _reserved(self, runner: TrialRunner) -> Iterator[None]:
        """With sole use of the device."""
        with self.worker.reserved(), device_lock(self._opencl_device), self._compilers.reserved(), closing(runner):
            yield


def measure(device: cl.Device, problem: Problem, config: Config, options: TuneOptions) -> Trial:
    """Checks one config as a winner is checked, and times it. It needs no database."""
    tuner = Tuner(device, _NoStore())
    config = completed(problem, tuner.device, config)
    return tuner.examine(problem, [config], options, timed=True)[config]


def _confirm(
    runner: TrialRunner,
    options: TuneOptions,
    history: History,
    checks: str,
    searched: str,
    keep: Callable[[Trial], None],
) -> tuple[Conclusion | None, History]:
    """Tries only a few configs: those that the options name, or the finalists of this search under another driver.

    Gives no conclusion where a search is needed, and then the history with the trials that it has made.
    """
    before = history.earlier
    is_repeat = before and not options.force and before.checks == checks and _is_enough(before, searched, options)
    earlier = before.conclusion if before and is_repeat and options.sampler is None else None
    if not (earlier or options.only_first):
        return None, history
    configs = [*options.first, *(each.config for each in (earlier.finalists if earlier else ()))]
    configs += [each.config for each in earlier.evidence] if earlier else []
    finals = Finals(runner, try_configs(runner, configs, keep, options.regroups), keep)
    finalists = finals.finalists(None, lambda trials: {trial.config: trial for trial in trials})
    counts = Counts(dict(Counter(trial.status.value for trial in finals.trials.values())))
    conclusion = _conclusion(finals, finalists, len(finals.trials), counts, searched, CONFIRMED)
    if earlier and bears_out(earlier, conclusion):
        return conclusion._replace(mode=earlier.mode), history
    return conclusion if options.only_first else None, replace(history, trials=tuple(finals.trials.values()))


def _conclusion(
    finals: Finals, finalists: Sequence[Finalist], trials: int, counts: Counts, searched: str, mode: str
) -> Conclusion:
    runner, evidence = finals.runner, gather_evidence(finals, finalists)
    times, winner = {config: median(samples) for config, samples in finalists}, finalists[0].config
    default, config_id = runner.default, runner.problem.identity.config_id
    counts = replace(counts, unwritten=dict(runner.findings.unwritten))
    result = Result(config_id, winner, times[winner], default, times[default], trials, counts)
    return Conclusion(result, tuple(finalists), searched, mode, evidence, launch_digest(runner.launches(default)))


def _search(
    runner: TrialRunner,
    pool: CompilePool,
    options: TuneOptions,
    history: History,
    searched: str,
    keep: Callable[[Trial], None],
) -> Conclusion:
    # Optuna is imported only when there is work for it.
    from lwstune.tuning.explorer import Explorer
    from lwstune.tuning.search_loop import SearchLoop

    holder, default = history.conclusion, runner.fit_default()
    loops: list[SearchLoop] = []
    modes: list[str] = []
    # `options.trials` counts those of the same search, which an interrupted or narrower run began.
    goes_on = options.trials and (holder is None or holder.space in ("", searched))

    def search(trials: Sequence[Trial]) -> dict[Config, Trial]:
        explorer = Explorer(runner, pool, options)
        known = [trial for trial in trials if trial.config in (default, *options.first) or explorer.holds(trial.config)]
        spent = len(known) if goes_on else sum(loop.count for loop in loops)
        loops.append(SearchLoop(runner, pool, explorer, default, options, partial(is_late, runner), keep))
        modes.append(loops[-1].search(known, history.guesses, options.most_trials - spent))
        return loops[-1].trials

    finals = Finals(runner, search(history.trials), keep, hurried=options.mode == Mode.RAPID)
    finalists = finals.finalists(holder.result.config if holder else None, search)
    loops[-1].trials = dict(finals.trials)
    mode = modes[-1] or (holder.mode if holder and holder.space == searched else "")
    return _conclusion(finals, finalists, sum(loop.count for loop in loops), loops[-1].counts(), searched, mode)


def _covering(
    runner: TrialRunner, history: History, checks: str, searched: str, options: TuneOptions
) -> Conclusion | None:
    """A finished search at other scalars, whose evidence holds at these too. A reference is for one call alone."""
    other = history.covering
    if not (other and other.conclusion and other.checks == checks and REFERENCED not in checks):
        return None
    result = other.conclusion.result
    # The default may have won only because faster configs were wrong at those scalars.
    if result.config == result.default and not all(trial.passed for trial in other.trials):
        return None
    holds = _is_enough(other, searched, options) and is_current(
        runner, runner.problem.with_scalars(other.scalars), other.conclusion
    )
    return other.conclusion if holds else None


def _still_right(runner: TrialRunner, history: History) -> bool:
    """Whether the stored verdicts hold. Under another reference, the best config that passed must pass again."""
    problem, device, holder = runner.problem, runner.device, history.conclusion
    if holder is None:
        return True
    # A search that has started afresh leaves the last conclusion without its space.
    if holder.space and not is_current(runner, problem, holder):
        return False
    if REFERENCED not in history.checks and holder.space:
        return True
    passed = sorted((trial for trial in history.trials if trial.passed), key=lambda trial: trial.time_us or 0)
    config = next(filter(None, (problem.adapt(trial.config, device) for trial in passed)), None)
    runner.fit_default()
    return config is not None and runner.check(config).passed


def _is_enough(history: History, searched: str, options: TuneOptions) -> bool:
    holder = history.conclusion
    if holder is None or holder.space != searched:
        return False
    if options.only_first:
        return True
    if set(options.first) - {trial.config for trial in history.trials}:
        return False
    if options.trials is None:
        return options.is_covered_by(holder.mode)
    return len(history.trials) >= options.trials or holder.mode == Mode.EXHAUSTIVE
