"""Runs a batch's trials ahead of being asked for them, where that saves time.

PoCL compiles for each local size at its first launch, which takes far longer than the trial. So several workers
check a batch side by side, and then each times its own configs while the others rest. A GPU's trial can be as
short as a call to the worker, so there the whole batch is sent at once.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from lwstune.errors import Error
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.problem import Problem
from lwstune.model.result import Trial
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.tuning.worker_process import Worker

_MOST_WORKERS = 6
_MOST_BYTES = 2**26  # of a problem, since each worker holds its own copies
# Further workers start if, going by the first trials, those likely to come would compile for longer than a start.
_START_SECONDS, _FIRST_TRIALS, _LIKELY_TRIALS = 1.0, 2, 30
_CHEAP_SECONDS, _CHEAP_BATCH = 0.002, 6
_CAREFUL_TRIALS = 12  # the first, of which each teaches the search much


def crew_size(problem: Problem, device: Device) -> int:
    """A GPU gets one worker, since its driver does not compile for each local size."""
    suits = device.kind == "cpu" and sum(problem.allocations) <= _MOST_BYTES
    return min(device.compute_units, _MOST_WORKERS) if suits else 1


class Crew:
    """Stands in for `bench` during a search. It is only that bench until trials have proved costly or cheap."""

    def __init__(self, bench: TrialRunner, workers: Sequence[Worker], trials: int, runs_ahead: bool) -> None:
        self._bench, self._workers, self._runs_ahead = bench, workers, runs_ahead
        self._cheap, self._count = False, 0
        self._batch: list[Config] = []
        self._measured: dict[Config, Trial] = {}
        self._others: list[TrialRunner] = []
        self._trials, self._compiling_seconds = trials, 0.0
        self._checked: dict[Config, tuple[TrialRunner, Trial]] = {}

    @property
    def batch(self) -> int:
        """Two configs for each worker even out their compile times. Cheap trials cost less than choosing them."""
        return _CHEAP_BATCH if self._cheap and self._count >= _CAREFUL_TRIALS else 2 * (1 + len(self._others))

    def prepare(self, configs: Sequence[Config]) -> None:
        self._bench.build(configs)
        self._batch = list(configs)
        self._measured.clear()  # what is left of the last batch was ruled out
        if not self._others or len(configs) < 2:
            return
        waiting = deque(configs)
        threads = [threading.Thread(target=self._help, args=(other, waiting), daemon=True) for other in self._others]
        for thread in threads:
            thread.start()
        try:
            self._check(self._bench, waiting)
        finally:
            waiting.clear()
        for thread in threads:
            thread.join()

    def measure(self, config: Config, best_us: float, plan: Callable[[], None] | None = None) -> Trial:
        """`plan` may be called while the worker measures, where that takes about as long and disturbs nothing."""
        if not self._measured and self._needs_help() and config in self._batch:
            self._others = [self._bench.twin(worker) for worker in self._workers]
            self.prepare(self._batch[self._batch.index(config) :])
        self._count += 1
        if config in self._measured:
            return self._measured.pop(config)
        bench, checked = self._checked.pop(config, (self._bench, None))
        if checked and not checked.passed:
            return checked
        ahead = self._runs_ahead and self._cheap and not checked and config in self._batch
        batch = self._batch[self._batch.index(config) :] if ahead else [config]
        start = time.monotonic()
        trial, *further = bench.measure(batch, best_us, plan if len(batch) >= _CHEAP_BATCH and bench.short_us else None)
        seconds = (time.monotonic() - start) / (1 + len(further))
        self._measured |= {each.config: each for each in further}
        self._cheap = trial.passed and seconds < _CHEAP_SECONDS
        self._compiling_seconds += max(seconds - 4 * sum(trial.samples_us) / 1e6, 0)
        return trial

    def close(self) -> None:
        for other in self._others:
            other.close()

    def _needs_help(self) -> bool:
        if self._others or not self._workers or self._count < _FIRST_TRIALS:
            return False
        return self._compiling_seconds / self._count * min(self._trials - self._count, _LIKELY_TRIALS) > _START_SECONDS

    def _help(self, bench: TrialRunner, waiting: deque[Config]) -> None:
        # A config that a helper cannot take is left to the first bench, which reports what is wrong.
        with suppress(Error), bench.worker.reserved():
            bench.worker.require_health()
            self._check(bench, waiting)

    def _check(self, bench: TrialRunner, waiting: deque[Config]) -> None:
        while True:
            try:
                config = waiting.popleft()
            except IndexError:
                return
            self._checked[config] = bench, bench.check(config)
