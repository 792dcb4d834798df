"""Tunes problems on one device and keeps what it finds. Every kind of problem takes this path."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Protocol

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.model.device import Device, DeviceKey
from lwstune.model.launch import launch_digest
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.problem import Identity, Problem
from lwstune.model.record import REFERENCED, Conclusion, History, Record
from lwstune.model.result import Result, Trial
from lwstune.model.source import digest_of
from lwstune.opencl.devices import address_of
from lwstune.tuning.compile_pool import CompilePool, Compilers
from lwstune.tuning.device_lock import device_lock
from lwstune.tuning.evidence import evidence_for, is_current
from lwstune.tuning.finalists import Finals, is_late
from lwstune.tuning.progress import progress_line
from lwstune.tuning.trial_runner import TrialRunner, require_room
from lwstune.tuning.worker_process import Worker

_SAVE_SECONDS = 0.5


class ResultStore(Protocol):
    """The store, or a stand-in for one that is on another machine."""

    def history(self, device: DeviceKey, identity: Identity) -> History: ...

    def save(self, record: Record) -> None: ...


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
        with progress_line(problem.identity.config_id, options.trials) as show:
            return self._tune(problem, options, checks, watch or show)

    def _tune(
        self, problem: Problem, options: TuneOptions, checks: str, watch: Callable[[Trial], None] | None
    ) -> Result:
        start, device, identity = time.monotonic(), self.device, problem.identity
        require_room(problem, device)
        default, space = problem.default(device), problem.space(device)
        if not problem.launches(default, device):
            raise InputError(f"{identity.config_id} is empty, so there is nothing to tune")
        searched = digest_of(space.digest(), str(default))
        seconds = (options.budget or math.inf) - (time.monotonic() - start)
        # The history is read under the lock, so that a second tuner finds what the first has just stored.
        runner = TrialRunner(self.worker, self._compilers, problem, device, options.timeout)
        with self.worker.reserved(), device_lock(self._opencl_device), self._compilers.reserved(), closing(runner):
            deadline = time.monotonic() + seconds
            history = self._store.history(device.key, identity)
            holder = history.conclusion
            restart = options.force or history.checks != checks
            if holder and holder.evidence and not is_current(problem, device, holder):
                restart = True
            if holder and not restart and (REFERENCED in checks or holder.result.default.params != default.params):
                restart = not _still_right(problem, device, runner, history)
            unchanged = holder is not None and not restart and holder.space == searched
            if holder and unchanged and _is_enough(holder, len(history.trials), options):
                if history.superseded:
                    self._store.save(Record(device, identity, checks))
                return holder.result

            # Optuna is imported only when there is work for it.
            from lwstune.tuning.explorer import Explorer
            from lwstune.tuning.search_loop import SearchLoop

            self.worker.require_health()
            gbps = runner.copy_gbps() if identity.bytes_moved and not history.bandwidth_known else None
            journal = _Journal(self._store, Record(device, identity, checks, restart=restart, copy_gbps=gbps), watch)
            pool = CompilePool(runner, self._compilers, options)
            explorer = Explorer(problem, space, device, runner, pool)
            default = runner.fit_default()
            session = SearchLoop(
                runner, pool, explorer, default, options, partial(is_late, runner, deadline), journal.add
            )
            trials = () if restart else history.trials
            known = [t for t in trials if t.config == default or explorer.holds(t.config)]
            # `options.trials` counts those of the same search, which an interrupted or narrower run began.
            spent = len(known) if unchanged or holder is None or not holder.space else 0
            conclusion = None
            try:
                mode = session.search(known, history.guesses, options.most_trials - (spent if options.trials else 0))
                finalists = Finals(runner, default, session.trials, deadline, journal.add).finalists(
                    holder.result.config if holder else None
                )
                times = {config: median(samples) for config, samples in finalists}
                winner = finalists[0].config
                result = Result(
                    identity.config_id, winner, times[winner], default, times[default], session.count, session.counts()
                )
                conclusion = Conclusion(
                    result,
                    tuple(finalists),
                    searched,
                    mode or (holder.mode if holder and unchanged else ""),
                    (evidence_for(problem, device, winner, times[winner]),),
                    launch_digest(problem.launches(default, device)),
                )
            finally:
                journal.save(conclusion)
                pool.close()
        return result


def _still_right(problem: Problem, device: Device, runner: TrialRunner, history: History) -> bool:
    """Whether the stored verdicts hold under another default or reference: the best config that passed must again."""
    passed = sorted((trial for trial in history.trials if trial.passed), key=lambda trial: trial.time_us or 0)
    winners = [history.conclusion.result.config] if history.conclusion else []
    config = next(filter(None, (problem.adapt(c, device) for c in [*winners, *(t.config for t in passed)])), None)
    runner.fit_default()
    return config is not None and runner.sample([(config, math.inf)], check=True)[0].passed


def _is_enough(holder: Conclusion, trials: int, options: TuneOptions) -> bool:
    if options.trials is None:
        return options.is_covered_by(holder.mode)
    return trials >= options.trials or holder.mode == Mode.EXHAUSTIVE
