"""Tunes problems on one device and keeps what it finds. Every kind of problem takes this path."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Protocol

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.options import TuneOptions
from lwstune.model.record import Conclusion, History, Record
from lwstune.model.result import Result, Trial
from lwstune.model.source import digest_of
from lwstune.opencl.devices import address_of
from lwstune.tuning.budget import Budget, OutOfTime
from lwstune.tuning.compile_pool import warm_up
from lwstune.tuning.compilers import Compilers
from lwstune.tuning.conclusions import by_confirming, by_default, by_searching
from lwstune.tuning.device_lock import device_lock
from lwstune.tuning.finalists import Finals
from lwstune.tuning.given_configs import completed
from lwstune.tuning.memory_limits import require_room
from lwstune.tuning.problem import Problem
from lwstune.tuning.progress import log, progress_line
from lwstune.tuning.stored_results import covering_conclusion, is_enough, is_still_right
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

    def __init__(self, store: ResultStore, blank: Record, watch: Callable[[Trial], None]) -> None:
        self._store, self._blank, self._watch = store, blank, watch
        self._unsaved: list[Trial] = []
        self._saved_at = time.monotonic()

    def add(self, trial: Trial) -> None:
        self._unsaved.append(trial)
        self._watch(trial)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def save(self, conclusion: Conclusion | None = None) -> None:
        if self._unsaved or conclusion:
            self._store.save(replace(self._blank, trials=tuple(self._unsaved), conclusion=conclusion))
            self._unsaved, self._blank = [], replace(self._blank, restart=False)
        self._saved_at = time.monotonic()


class Tuner:
    """Tunes problems on one device. The device's worker outlives it, and waits for more work."""

    def __init__(self, device: cl.Device, store: ResultStore) -> None:
        self.device = Device.of(device)
        self.worker = Worker.shared(address_of(device))
        self._compilers, self._store = Compilers.shared(device), store
        self._opencl_device = device

    def tune(
        self,
        problem: Problem,
        options: TuneOptions,
        checks: str = "",
        watch: Callable[[Trial], None] | None = None,
        *,
        step: Callable[[str], None] | None = None,
        cutoff: float | None = None,
    ) -> Result:
        """Finds and stores the problem's winner, unless the store has it already.

        `checks` describes how outputs are judged: trials that were judged otherwise are run again. `watch` gets each
        trial, and `step` a word or two before each wait. At `cutoff`, on the monotonic clock, all work is stopped
        but the default's build and first run. Without one, that is a little after the budget's end.
        """
        budget = Budget(options.budget, cutoff)
        if options.cold:
            checks = f"{checks} cold".lstrip()
        if not options.only_first:
            options = replace(options, first=[completed(problem, self.device, config) for config in options.first])
        require_room(problem, self.device)
        runner = TrialRunner(
            self.worker, self._compilers, problem, self.device, options.timeout, options.cold, budget, step
        )
        with progress_line(problem.identity.config_id, options.trials) as show:
            result = self._conclude(runner, options, checks, watch or show).result
        if result.trials:
            log.info("tuned %s", result.headline)
        return result

    def _conclude(
        self, runner: TrialRunner, options: TuneOptions, checks: str, watch: Callable[[Trial], None]
    ) -> Conclusion:
        problem, default, device, identity = runner.problem, runner.default, self.device, runner.problem.identity
        if not problem.launches(default, device):
            raise InputError(f"{identity.config_id} is empty, so there is nothing to tune")
        searched = digest_of(runner.space.digest(), str(default))
        if not self.worker.has_worked and (options.force or self._is_new(identity)):
            warm_up(self._opencl_device, problem, options)
            # Meanwhile, this process does what needs no worker.
            if not options.only_first:
                import_module("lwstune.tuning.explorer")
            runner.read_data()
        waiting_since = time.monotonic()
        # The history is read under the lock, so that a second tuner finds what the first has just stored.
        with self._reserved(runner):
            runner.budget.extend(time.monotonic() - waiting_since)
            history = self._store.history(device.key, identity)
            if not options.force and (covering := covering_conclusion(runner, history, checks, searched, options)):
                return covering
            stored = history.conclusion
            restart = options.force or history.checks != checks or not is_still_right(runner, history)
            if stored and not restart and is_enough(history, searched, options):
                if history.superseded:
                    self._store.save(Record(device, identity, checks))
                return stored

            self.worker.require_health()
            gbps = runner.copy_gbps() if identity.bytes_moved and not history.bandwidth_known else None
            journal = _Journal(self._store, Record(device, identity, checks, restart=restart, copy_gbps=gbps), watch)
            if restart:
                history = replace(history, trials=(), conclusion=stored and stored._replace(space="", mode=""))
            conclusion, made = None, dict[Config, Trial]()

            def keep(trial: Trial) -> None:
                made[trial.config] = trial
                journal.add(runner.with_costs(trial))

            try:
                conclusion, history = by_confirming(runner, options, history, checks, searched, keep)
                conclusion = conclusion or by_searching(runner, self._compilers, options, history, searched, keep)
            except OutOfTime:
                if stored and not restart:
                    return stored
                conclusion = by_default(runner, made, searched, keep)
            finally:
                journal.save(conclusion)
        return conclusion

    def examine(
        self,
        problem: Problem,
        configs: Sequence[Config],
        options: TuneOptions,
        timed: bool,
        thorough: bool = True,
        rewrites: bool = False,
    ) -> dict[Config, Trial]:
        """The verdicts on the default and a few configs, further inputs included. Nothing is stored.

        With `timed`, their samples are taken in turn, so that they can be compared. Without `thorough`, further
        inputs are used only where the caller's data is known to hide faults. With `rewrites`, a rewrite is
        compared with its original as a winner is, and not only on that data.
        """
        require_room(problem, self.device)
        runner = TrialRunner(self.worker, self._compilers, problem, self.device, options.timeout, options.cold)
        with self._reserved(runner):
            runner.build([runner.default, *configs])
            trials = {config: runner.check(config) for config in dict.fromkeys([runner.fit_default(), *configs])}
            runner.require_default(trials[runner.default])
            finals = Finals(runner, trials, lambda _: None)
            if timed:
                finals.time_in_turn()
            if thorough or runner.findings.data_hides_faults:
                finals.examine(finals.ranked())
            for config in finals.ranked():
                (finals.rewrites.check if rewrites else finals.rewrites.check_on_data)(config)
            return {config: runner.with_costs(trial) for config, trial in finals.trials.items()}

    def _is_new(self, identity: Identity) -> bool:
        history = self._store.history(self.device.key, identity)
        return not (history.conclusion or history.covering)

    @contextmanager
    def _reserved(self, runner: TrialRunner) -> Iterator[None]:
        """Gives a block sole use of the device."""
        with self.worker.reserved(), device_lock(self._opencl_device), self._compilers.reserved(), closing(runner):
            yield


def measure(device: cl.Device, problem: Problem, config: Config, options: TuneOptions) -> Trial:
    """Checks one config as a winner is checked, and times it. It needs no database."""
    tuner = Tuner(device, _NoStore())
    config = completed(problem, tuner.device, config)
    return tuner.examine(problem, [config], options, timed=True, rewrites=True)[config]
