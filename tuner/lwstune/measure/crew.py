"""Spreads a CPU driver's compiling over the cores.

PoCL compiles for each local size at its first launch, which takes far longer than the trial. So several workers
check a batch side by side, and then each times its own configs while the others rest.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from lwstune.errors import Error
from lwstune.measure.bench import Bench
from lwstune.measure.process import Worker
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.problem import Problem
from lwstune.model.result import Trial

_MOST_WORKERS = 6
_MOST_BYTES = 2**26  # of a problem, since each worker holds its own copies
_SHORT_SEARCH = 16  # trials, which would not repay a worker's start
_COSTLY_SECONDS, _COSTLY_TRIALS = 0.03, 3


def crew_size(problem: Problem, device: Device, trials: int) -> int:
    """A GPU gets one worker: each context would take hundreds of megabytes from the user's program."""
    suits = device.kind == "cpu" and trials > _SHORT_SEARCH and sum(problem.allocations) <= _MOST_BYTES
    return min(device.compute_units, _MOST_WORKERS) if suits else 1


class Crew:
    """Stands in for `bench` during a search. It is only that bench until trials have proved costly."""

    def __init__(self, bench: Bench, workers: Sequence[Worker]) -> None:
        self._bench, self._workers = bench, workers
        self._others: list[Bench] = []
        self._costly = 0
        self._checked: dict[Config, tuple[Bench, Trial]] = {}

    @property
    def batch(self) -> int:
        """Two configs for each worker even out their compile times."""
        return 2 * (1 + len(self._others))

    def prepare(self, configs: Sequence[Config]) -> None:
        self._bench.build(configs)
        if self._costly >= _COSTLY_TRIALS and not self._others:
            self._others = [self._bench.twin(worker) for worker in self._workers]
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

    def measure(self, config: Config, best_us: float) -> Trial:
        bench, checked = self._checked.pop(config, (self._bench, None))
        if checked and not checked.passed:
            return checked
        start = time.monotonic()
        trial = bench.measure(config, best_us)
        self._costly += time.monotonic() - start - 4 * sum(trial.samples_us) / 1e6 > _COSTLY_SECONDS
        return trial

    def close(self) -> None:
        for other in self._others:
            other.close()

    def _help(self, bench: Bench, waiting: deque[Config]) -> None:
        # A config that a helper cannot take is left to the first bench, which reports what is wrong.
        with suppress(Error), bench.worker.reserved():
            bench.worker.require_health()
            self._check(bench, waiting)

    def _check(self, bench: Bench, waiting: deque[Config]) -> None:
        while True:
            try:
                config = waiting.popleft()
            except IndexError:
                return
            self._checked[config] = bench, bench.check(config)
