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
from lwstune.tuning.ahead import build_ahead
from lwstune.tuning.builders import Builders
from lwstune.tuning.crew import Crew, crew_size
from lwstune.tuning.device_lock import turn
from lwstune.tuning.evidence import evidence_for, is_current
from lwstune.tuning.finalists import Finals, is_late
from lwstune.tuning.trial_runner import TrialRunner, require_room
from lwstune.tuning.worker_process import Worker

_SAVE_SECONDS = 0.5


class ResultStore(Protocol):
    """The store, or a stand-in for one that is on another machine."""

    def history(self, device: DeviceKey, identity: Identity) -> History: ...

    def save(self, record: Record) -> None: ...


class _Journal:
    """Saves trials a batch at a time."""

    def __init__(self, books: ResultStore, blank: Record, watch: Callable[[Trial], None] | None) -> None:
        self._books, self._blank, self._watch = books, blank, watch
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
            self._books.save(replace(self._blank, trials=tuple(self._unsaved), conclusion=conclusion))
            self._unsaved, self._blank = [], replace(self._blank, restart=False)
        self._saved_at = time.monotonic()


class Tuner:
    """The device's worker outlives it, and waits for more work."""

    def __init__(self, device: cl.Device, books: ResultStore) -> None:
        self.device = Device.of(device)
        self.worker = Worker.shared(address_of(device))
        self._builders, self._books = Builders.shared(device), books
        self._opencl_device = device

    def tune(
        self, problem: Problem, effort: TuneOptions, checks: str = "", watch: Callable[[Trial], None] | None = None
    ) -> Result:
        """`checks` describes how outputs are judged: trials that were judged otherwise are run again."""
        start, device, identity = time.monotonic(), self.device, problem.identity
        require_room(problem, device)
        default, space = problem.default(device), problem.space(device)
        if not problem.launches(default, device):
            raise InputError(f"{identity.config_id} is empty, so there is nothing to tune")
        searched = digest_of(space.digest(), str(default))
        seconds = (effort.budget or math.inf) - (time.monotonic() - start)
        # The history is read under the lock, so that a second tuner finds what the first has just stored.
        bench = TrialRunner(self.worker, self._builders, problem, device, default, effort.timeout)
        with self.worker.reserved(), turn(self._opencl_device), self._builders.reserved(), closing(bench):
            deadline = time.monotonic() + seconds
            history = self._books.history(device.key, identity)
            holder = history.conclusion
            restart = effort.force or history.checks != checks
            if holder and holder.evidence and not is_current(problem, device, holder):
                restart = True
            if holder and not restart and (REFERENCED in checks or holder.result.default.params != default.params):
                restart = not _still_right(problem, device, bench, history)
            unchanged = holder is not None and not restart and holder.space == searched
            if holder and unchanged and _is_enough(holder, len(history.trials), effort):
                if history.superseded:
                    self._books.save(Record(device, identity, checks))
                return holder.result

            # Optuna is imported only when there is work for it.
            from lwstune.tuning.explorer import Explorer
            from lwstune.tuning.search_loop import SearchLoop

            self.worker.require_health()
            gbps = bench.copy_gbps() if identity.bytes_moved and not history.bandwidth_known else None
            journal = _Journal(self._books, Record(device, identity, checks, restart=restart, copy_gbps=gbps), watch)
            # Running ahead cannot stop in the middle of a batch, as a budget may need to.
            size = 1 if effort.budget else crew_size(problem, device)
            most = min(len(space), effort.most_trials)
            crew = Crew(bench, self.worker.colleagues(size - 1), most, runs_ahead=not effort.budget)
            explorer = Explorer(problem, space, device, bench, crew, build_ahead(bench, problem, device, effort))
            default = bench.fit_default()
            session = SearchLoop(bench, crew, explorer, default, effort, partial(is_late, bench, deadline), journal.add)
            trials = () if restart else history.trials
            known = [t for t in trials if t.config == default or explorer.row_of(t.config) is not None]
            # `effort.trials` counts those of the same search, which an interrupted or narrower run began.
            spent = len(known) if unchanged or holder is None or not holder.space else 0
            conclusion = None
            try:
                mode = session.search(known, history.guesses, effort.most_trials - (spent if effort.trials else 0))
                finalists = Finals(bench, default, session.trials, deadline, journal.add).finalists(
                    holder and holder.result.config
                )
                times = {config: median(samples) for config, samples in finalists}
                winner = finalists[0].config
                result = Result(identity.config_id, winner, times[winner], default, times[default], session.count)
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
                crew.close()
        return result


def _still_right(problem: Problem, device: Device, bench: TrialRunner, history: History) -> bool:
    """Whether the stored verdicts hold under another default or reference: the best config that passed must again."""
    passed = sorted((trial for trial in history.trials if trial.passed), key=lambda trial: trial.time_us or 0)
    winners = [history.conclusion.result.config] if history.conclusion else []
    config = next(filter(None, (problem.adapt(c, device) for c in [*winners, *(t.config for t in passed)])), None)
    bench.fit_default()
    return config is not None and bench.sample([(config, math.inf)], check=True)[0].passed


def _is_enough(holder: Conclusion, trials: int, effort: TuneOptions) -> bool:
    if effort.trials is None:
        return effort.is_covered_by(holder.mode)
    return trials >= effort.trials or holder.mode == Mode.EXHAUSTIVE
