"""Tunes captured launches: each when it is first met, or, under a budget, the heaviest when the program ends."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy.random  # noqa: F401 - as for `session`
import pyopencl as cl

from lwstune.capture.arguments import KernelState
from lwstune.capture.problem import CapturedLaunch
from lwstune.capture.routes import Route
from lwstune.capture.safety import Untouched
from lwstune.capture.sources import require_unchanged
from lwstune.capture.summary import Summary, cause_of
from lwstune.capture.weighing import Budget, Weighing
from lwstune.errors import Error
from lwstune.model.device import Device, DeviceKey
from lwstune.model.options import TuneOptions
from lwstune.model.problem import Identity
from lwstune.model.record import History, Record
from lwstune.model.result import Result, Status, Trial
from lwstune.opencl.snapshot import Snapshot
from lwstune.opencl.waiting import settle
from lwstune.store.store import Store
from lwstune.tuning import search_loop  # noqa: F401 - now, while the program's own modules cannot stand in for libraries
from lwstune.tuning.trial_runner import require_room
from lwstune.tuning.tuner import Tuner

_CHECKS = "rtol=0 atol=0"
_SHORTEST_USEFUL_SECONDS = 1.0


class _StrictBooks:
    """The store, except that one config with another output makes the driver's choice the winner."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.output_varies = False
        self.result: Result | None = None

    def history(self, device: DeviceKey, identity: Identity) -> History:
        history = self._store.history(device, identity)
        self._watch(history.trials)
        return history

    def save(self, record: Record) -> None:
        self._watch(record.trials)
        if self.output_varies and (conclusion := record.conclusion):
            found = conclusion.result
            self.result = replace(found, config=found.default, time_us=found.default_time_us)
            finalists = tuple(each for each in conclusion.finalists if each.config == found.default)
            record = replace(record, conclusion=conclusion._replace(result=self.result, finalists=finalists))
        self._store.save(record)

    def _watch(self, trials: Sequence[Trial]) -> None:
        self.output_varies |= any(trial.status in (Status.WRONG, Status.OUT_OF_BOUNDS) for trial in trials)


class Tuning:
    def __init__(self, path: Path, summary: Summary, budget: float | None) -> None:
        self._store, self._summary = Store(path), summary
        self._budget, self._is_limited = Budget(budget), budget is not None
        self._weighing = Weighing(self._budget)
        self._lock = threading.RLock()

    def meet(
        self, problem: CapturedLaunch, queue: cl.CommandQueue, state: KernelState, offset: Any, wait_for: Any
    ) -> Result | Route:
        """A route serves this launch alone."""
        copy = partial(_with_data, problem, queue, state, offset)
        name = problem.identity.kernel
        if self._is_limited:
            line = self._summary.line(name, "the driver's choice, while --budget weighed the launches")
            return Route(line, self._weighing.weigh(problem, queue, wait_for, copy))
        if not settle(queue, wait_for):
            return Route(self._summary.line(name, "untouched, as it waited for a user event"))
        with self._lock:
            return self._tune(queue.device, copy(), TuneOptions())

    def tune_miss(
        self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event], tune: Callable[[TuneOptions], object]
    ) -> None:
        """For the program's own runtimes. Nobody knows how many more will come, so each gets a part of what is left."""
        budget = self._budget
        try:
            if budget.left > 0 and settle(queue, wait_for):
                with self._lock, budget.charging():
                    tune(TuneOptions(budget=max(budget.left / 4, 1e-3) if self._is_limited else None))
                self._summary.notes["tuned a problem of the program's own Runtime"] += 1
        except Exception as error:
            self._summary.notes[cause_of(error)] += 1

    def finish(self, loading_seconds: float) -> None:
        """Spends the rest of the budget, of which loading the libraries has had a part."""
        with self._lock:
            (waiting, untuned), budget, quickest = self._weighing.take(), self._budget, math.inf
            # Loading must not starve the heaviest launch, or a small budget would never get anywhere.
            least = min(budget.left, _SHORTEST_USEFUL_SECONDS)
            while waiting:
                left = max(budget.left - loading_seconds, least)
                if left <= (0 if quickest == math.inf else quickest):
                    break
                weights = sum(candidate.weight for candidate, _ in waiting) or 1
                (candidate, problem), before = waiting.pop(0), budget.spent
                effort = TuneOptions(budget=min(left, max(_SHORTEST_USEFUL_SECONDS, left * candidate.weight / weights)))
                try:
                    with budget.charging():
                        result = self._tune(candidate.device, problem, effort)
                    self._summary.notes[f"tuned for the next run: {result}"] += 1
                except Exception as error:
                    self._summary.notes[cause_of(error)] += 1
                untuned, least, quickest = untuned - 1, 0, min(quickest, budget.spent - before)
            if untuned:
                self._summary.notes[f"{untuned} launches are left to tune; run again to go on"] += 1

    def abandon(self) -> None:
        self._weighing.take()

    def _tune(self, device: cl.Device, problem: CapturedLaunch, effort: TuneOptions) -> Result:
        require_unchanged(problem.variant.source)
        books = _StrictBooks(self._store)
        try:
            # The program may have made warnings into errors.
            with warnings.catch_warnings(action="ignore"):
                result = Tuner(device, books).tune(problem, effort, _CHECKS)
        except Error as error:
            raise Untouched(f"tuning failed: {cause_of(error)}") from None
        if books.output_varies:
            self._summary.notes[f"the output of {problem.identity.kernel} depends on the local size"] += 1
        return books.result or result


def _with_data(problem: CapturedLaunch, queue: cl.CommandQueue, state: KernelState, offset: Any) -> CapturedLaunch:
    arguments, memories = state.arguments()
    if not any(memory is not None for memory in memories):
        raise Untouched("it has no buffer or image to check")
    snapshot = Snapshot(queue, memories, memories)
    problem = replace(
        problem,
        arguments=arguments,
        offset=None if offset is None else tuple(map(int, offset)),
        allocations=snapshot.allocations,
        snapshot=partial(snapshot.data, rtol=0, atol=0),
    )
    require_room(problem, Device.of(queue.device))
    return problem
