"""Tunes captured launches: each when it is first met, or, under a budget, the heaviest when the program ends."""

from __future__ import annotations

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.capture.arguments import KernelState
from lwstune.capture.problem import CapturedLaunch
from lwstune.capture.routes import Route, enqueue
from lwstune.capture.safety import Untouched
from lwstune.capture.sources import require_unchanged
from lwstune.capture.summary import Line, Summary, cause_of
from lwstune.capture.waiting import settle
from lwstune.errors import Error
from lwstune.measure.bench import require_room
from lwstune.model.config import Size
from lwstune.model.device import Device, DeviceKey
from lwstune.model.effort import Effort
from lwstune.model.problem import Identity
from lwstune.model.record import History, Record
from lwstune.model.result import Result, Status, Trial
from lwstune.store.store import Store
from lwstune.tuning.tuner import Tuner
from lwstune.user.snapshot import Snapshot

_CHECKS = "rtol=0 atol=0"
_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
# The copies that wait for the end of the program. The heaviest launch is kept whatever its size.
_MOST_HELD, _MOST_HELD_BYTES = 32, 2**31
_CLEARLY_HEAVIER = 1.25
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


@dataclass(eq=False)
class _Candidate:
    device: cl.Device
    time_us: float  # of one launch; a guess until it has been timed
    launches: int = 0
    timed: bool = False

    @property
    def weight(self) -> float:
        return self.launches * self.time_us


class Tuning:
    def __init__(self, path: Path, summary: Summary, budget: float | None) -> None:
        self._store, self._summary, self._budget = Store(path), summary, budget
        self._spent = 0.0
        self._candidates: dict[tuple[str, cl.Device], _Candidate] = {}
        self._held: dict[_Candidate, CapturedLaunch] = {}
        self._us_per_item: dict[str, float] = {}  # by kernel name
        self._lock = threading.RLock()

    def awaits(self, problem: CapturedLaunch, queue: cl.CommandQueue) -> bool:
        return (problem.identity.config_id, queue.device) in self._candidates

    def meet(
        self, problem: CapturedLaunch, queue: cl.CommandQueue, state: KernelState, offset: Any, wait_for: Any
    ) -> Result | Route:
        """A route serves this launch alone."""
        copy = partial(_with_data, problem, queue, state, offset)
        name = problem.identity.kernel
        if self._budget is not None:
            line = self._summary.line(name, "the driver's choice, while --budget weighed the launches")
            return self._weigh(problem, queue, wait_for, copy, line)
        if not settle(queue, wait_for):
            return Route(self._summary.line(name, "untouched, as it waited for a user event"))
        with self._lock:
            return self._tune(queue.device, copy(), Effort())

    def tune_miss(self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event], tune: Callable[[Effort], object]) -> None:
        """For the program's own runtimes. Nobody knows how many more will come, so each gets a part of what is left."""
        try:
            if self._left > 0 and settle(queue, wait_for):
                with self._charging():
                    tune(Effort(budget=None if self._budget is None else max(self._left / 4, 1e-3)))
                self._summary.notes["tuned a problem of the program's own Runtime"] += 1
        except Exception as error:
            self._summary.notes[cause_of(error)] += 1

    def finish(self) -> None:
        """Spends the rest of the budget."""
        with self._lock:
            held, untuned, quickest = self._held, len(self._candidates), math.inf
            self.abandon()
            waiting = sorted(held, key=lambda candidate: -candidate.weight)
            for done, candidate in enumerate(waiting):
                left = self._left
                if left <= (quickest if done else 0):
                    break
                share = left * candidate.weight / (sum(each.weight for each in waiting[done:]) or 1)
                effort = Effort(budget=min(left, max(_SHORTEST_USEFUL_SECONDS, share)))
                try:
                    with self._charging():
                        result = self._tune(candidate.device, held.pop(candidate), effort)
                    self._summary.notes[f"tuned for the next run: {result}"] += 1
                except Exception as error:
                    self._summary.notes[cause_of(error)] += 1
                untuned, quickest = untuned - 1, min(quickest, left - self._left)
            if untuned:
                self._summary.notes[f"{untuned} launches are left to tune; run again to go on"] += 1

    def abandon(self) -> None:
        self._held, self._candidates = {}, {}

    @property
    def _left(self) -> float:
        return math.inf if self._budget is None else self._budget - self._spent

    @contextmanager
    def _charging(self) -> Iterator[None]:
        with self._lock:
            start = time.monotonic()
            try:
                yield
            finally:
                self._spent += time.monotonic() - start

    def _tune(self, device: cl.Device, problem: CapturedLaunch, effort: Effort) -> Result:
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

    def _weigh(
        self,
        problem: CapturedLaunch,
        queue: cl.CommandQueue,
        wait_for: Any,
        copy: Callable[[], CapturedLaunch],
        line: Line,
    ) -> Route:
        identity, items = problem.identity, math.prod(problem.size)
        guess = _Candidate(queue.device, items * self._us_per_item.get(identity.kernel, math.inf))
        candidate = self._candidates.setdefault((identity.config_id, queue.device), guess)
        candidate.launches += 1
        wanted = self._deserves_a_copy(candidate)
        if (candidate.timed and not wanted) or self._left <= 0 or not settle(queue, wait_for):
            return Route(line)
        if wanted:
            with self._charging():
                tunable = copy()
                data = tunable.data()
                self._held[candidate] = replace(tunable, snapshot=lambda: data)
        if candidate.timed:
            self._drop_the_lightest()
            return Route(line)

        def timed(queue: cl.CommandQueue, kernel: cl.Kernel, _: KernelState, offset: Any, wait_for: Any) -> cl.Event:
            event, time_us = _timed_launch(queue, kernel, problem.size, offset)
            candidate.time_us, candidate.timed = time_us, True
            self._us_per_item[identity.kernel] = time_us / items
            self._drop_the_lightest()
            return event

        return Route(line, timed)

    def _deserves_a_copy(self, candidate: _Candidate) -> bool:
        if candidate in self._held:
            return False
        weights = [each.weight for each in list(self._held)]
        # Copying must leave most of the budget to tuning.
        if self._spent > self._left / 3:
            return candidate.weight > 2 * max(weights, default=0)
        roomy = len(weights) < _MOST_HELD and self._held_bytes < _MOST_HELD_BYTES // 2
        return roomy or candidate.weight > _CLEARLY_HEAVIER * min(weights, default=0)

    def _drop_the_lightest(self) -> None:
        with self._lock:
            while len(self._held) > _MOST_HELD or (len(self._held) > 1 and self._held_bytes > _MOST_HELD_BYTES):
                del self._held[min(self._held, key=lambda each: each.weight)]

    @property
    def _held_bytes(self) -> int:
        return sum(sum(problem.allocations) for problem in list(self._held.values()))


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


def _timed_launch(queue: cl.CommandQueue, kernel: cl.Kernel, size: Size, offset: Any) -> tuple[cl.Event, float]:
    """For a settled queue. The host's clock would count the compiling that drivers do at a first launch."""
    timing = queue if queue.properties & _PROFILING else cl.CommandQueue(queue.context, queue.device, _PROFILING)
    event = enqueue(timing, kernel, size, None, offset)
    try:
        event.wait()
        time_us = (event.profile.end - event.profile.start) / 1e3
        return event if timing is queue else cl.enqueue_marker(queue), time_us
    except cl.Error:
        # The launch has been made, and the program meets its failure when it waits.
        return event, 0.0
