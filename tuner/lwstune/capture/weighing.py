"""Finds the launches that take a program most time, and holds copies of them, while the program runs."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyopencl as cl

from lwstune.capture.arguments import KernelState
from lwstune.capture.problem import CapturedLaunch
from lwstune.capture.routes import Launcher, enqueue
from lwstune.model.config import Size
from lwstune.opencl.waiting import settle

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
# The copies that wait for the end of the program. The heaviest launch is kept whatever its size.
_MOST_HELD, _MOST_HELD_BYTES = 32, 2**31
_CLEARLY_HEAVIER = 1.25
_SHARE_FOR_WEIGHING = 0.25
_LONGEST_ROUND_TRIP_SECONDS = 0.002  # a longer wait is the driver compiling, which the program would have paid for


class Budget:
    """The seconds that lwstune may add to a program."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds, self.spent = seconds or math.inf, 0.0

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @contextmanager
    def charging(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.spent += time.monotonic() - start


@dataclass(eq=False)
class Candidate:
    device: cl.Device
    time_us: float  # of one launch; a guess until it has been timed
    launches: int = 0
    timed: bool = False

    @property
    def weight(self) -> float:
        return self.launches * self.time_us


class Weighing:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._candidates: dict[tuple[str, cl.Device], Candidate] = {}
        self._held: dict[Candidate, CapturedLaunch] = {}
        self._us_per_item: dict[str, float] = {}  # by kernel name
        self._timing_queues: dict[tuple[cl.Context, cl.Device], cl.CommandQueue] = {}
        self._lock = threading.RLock()

    def take(self) -> tuple[list[tuple[Candidate, CapturedLaunch]], int]:
        """The copies, heaviest first, and how many distinct launches were met. It then starts afresh."""
        with self._lock:
            held, met = self._held, len(self._candidates)
            self._held, self._candidates, self._timing_queues = {}, {}, {}
        return sorted(held.items(), key=lambda pair: -pair[0].weight), met

    def weigh(
        self,
        problem: CapturedLaunch,
        queue: cl.CommandQueue,
        wait_for: Sequence[cl.Event],
        copy: Callable[[], CapturedLaunch],
    ) -> Launcher | None:
        """Counts the launch. Gives a way to make it that also times it, if that is worth while."""
        identity, items, budget = problem.identity, math.prod(problem.size), self._budget
        with budget.charging():
            guess = Candidate(queue.device, items * self._us_per_item.get(identity.kernel, math.inf))
            candidate = self._candidates.setdefault((identity.config_id, queue.device), guess)
            candidate.launches += 1
            # Most of the budget must be left to tuning.
            thrifty = budget.spent > _SHARE_FOR_WEIGHING * budget.seconds
            wanted = self._deserves_a_copy(candidate, thrifty)
        if not wanted and (candidate.timed or thrifty):
            return None
        if budget.left <= 0 or not settle(queue, wait_for):
            return None
        if wanted:
            with self._lock, budget.charging():
                tunable = copy()
                data = tunable.data()
                self._held[candidate] = replace(tunable, snapshot=lambda: data)
        if candidate.timed:
            self._drop_the_lightest()
            return None

        def timed(queue: cl.CommandQueue, kernel: cl.Kernel, _: KernelState, offset: Any, wait_for: Any) -> cl.Event:
            event, time_us = self._timed_launch(queue, kernel, problem.size, offset)
            candidate.time_us, candidate.timed = time_us, True
            self._us_per_item[identity.kernel] = time_us / items
            self._drop_the_lightest()
            return event

        return timed

    def _deserves_a_copy(self, candidate: Candidate, thrifty: bool) -> bool:
        if candidate in self._held:
            return False
        weights = [each.weight for each in list(self._held)]
        if thrifty:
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

    def _timed_launch(
        self, queue: cl.CommandQueue, kernel: cl.Kernel, size: Size, offset: Any
    ) -> tuple[cl.Event, float]:
        """For a settled queue. The host's clock would count the compiling that drivers do at a first launch."""
        timing, place = queue, (queue.context, queue.device)
        if not queue.properties & _PROFILING:
            timing = self._timing_queues.get(place) or cl.CommandQueue(*place, _PROFILING)
            self._timing_queues[place] = timing
        event = enqueue(timing, kernel, size, None, offset)
        start = time.monotonic()
        try:
            event.wait()
            time_us = (event.profile.end - event.profile.start) / 1e3
            self._budget.spent += min(max(time.monotonic() - start - time_us / 1e6, 0), _LONGEST_ROUND_TRIP_SECONDS)
            return event if timing is queue else cl.enqueue_marker(queue), time_us
        except cl.Error:
            # The launch has been made, and the program meets its failure when it waits.
            return event, 0.0
