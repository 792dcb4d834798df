"""The worker process. It reads pickled calls from standard input, and ends as soon as its parent does."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from typing import IO, Any, NoReturn

import pyopencl as cl

from lwstune.errors import Error, KernelError
from lwstune.model.data import Data
from lwstune.model.launch import Variant
from lwstune.model.result import Status
from lwstune.opencl.build import Limits, limits_of
from lwstune.opencl.devices import Address, device_at
from lwstune.worker import channel, expected_output, watchdog
from lwstune.worker.channel import Call
from lwstune.worker.instruments import Instruments
from lwstune.worker.messages import Baseline, Timing, TrialFailed
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.program_cache import ProgramCache
from lwstune.worker.watchdog import BUILD_SECONDS, deadline

_START_SECONDS = 60.0
# A first sample is cold, so it prunes only what is both long and far behind.
_LONG_US, _FAR_BEHIND, _BEHIND = 2_000.0, 3.0, 1.5
_BURST_US, _MOST_SAMPLES, _HELD_SAMPLES = 300.0, 7, 3
_FIRST_RUNS = 3


class Service:
    """What the parent can call. `seconds` limits one run of a config."""

    _arena: OutputChecker

    def start(self, address: Address, builds_only: bool) -> None:
        with deadline(_START_SECONDS):
            self._device = device_at(address)
            self._context = cl.Context([self._device])
            profiled = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            self._library = ProgramCache(profiled)
            if not builds_only:
                self._instruments = Instruments(profiled)

    def lacking(self, variants: Sequence[Variant]) -> list[Variant]:
        return [variant for variant in variants if variant not in self._library]

    def copy_gbps(self) -> float:
        return self._instruments.copy_gbps()

    def build(self, variants: Sequence[Variant]) -> list[Limits | str]:
        """A string is a build log."""
        with deadline(BUILD_SECONDS):
            self._library.build(variants)
            return [self._limits(variant) for variant in variants]

    def load(self, data: Data, default: Launches, short_us: float, seconds: float) -> Baseline:
        """Launches under `short_us` would run faster than the host enqueues them."""
        self.unload()
        self._short_us = short_us
        self._build_missing(default)
        self._arena = arena = OutputChecker(self._instruments, self._library, data)
        writable = expected_output.describe_zones(arena, self._library, default[0])
        self._instruments.queue.finish()
        start = time.perf_counter()
        with deadline(seconds):
            events = arena.run(default, arena.cases[0])
            self._instruments.queue.finish()
        time_us = self._instruments.elapsed_us(events)
        overhead = max(time.perf_counter() - start - time_us / 1e6, 0)
        if data.complete:
            return Baseline(time_us, overhead, ())
        with deadline(_FIRST_RUNS * seconds + self._judging_seconds()):
            suspects = writable | expected_output.adopt_answer(arena, default)
        probed = [n for n in sorted(suspects) if not (data.regions[n].partials or arena.zones[n].ignored)]
        return Baseline(time_us, overhead, (*probed, None))

    def probe(self, default: Launches, region: int | None, seconds: float) -> None:
        """Probes a region; or, given None, makes constant inputs vary."""
        with deadline(_FIRST_RUNS * seconds + self._judging_seconds()):
            if region is None:
                expected_output.add_noise(self._arena, default)
            else:
                expected_output.probe(self._arena, default, region)

    def unload(self) -> None:
        vars(self).pop("_arena", None)

    def check(self, launches: Launches, seconds: float) -> Timing:
        self._build_missing(launches)
        with deadline(len(self._arena.cases) * seconds + self._judging_seconds()):
            return Timing((self._arena.check(launches),))

    def measure(self, launches: Launches, best_us: float, seconds: float) -> Timing:
        """Checks a config, which also warms it up, and times it as closely as its chance of winning deserves."""
        (first,) = self.check(launches, seconds).samples_us
        if first > max(_LONG_US, _FAR_BEHIND * best_us):
            return Timing((first,), pruned=True)
        samples = self._samples(launches, first, True, seconds)
        if min(first, *samples) > _BEHIND * best_us:
            return Timing((min(first, *samples),), pruned=True)
        while len(samples) < (2 if first > _LONG_US else 3):
            samples += self._time(launches, 1, seconds)
        return Timing(tuple(samples))

    def sample(self, launches: Launches, expected_us: float, check: bool, hold: bool, seconds: float) -> Timing:
        """One turn in the final round."""
        self._build_missing(launches)
        if check:
            self.check(launches, seconds)
        return Timing(tuple(self._samples(launches, expected_us, hold, seconds)))

    def _samples(self, launches: Launches, expected_us: float, hold: bool, seconds: float) -> list[float]:
        """A short launch is repeated, and its first time dropped: that finds the device idle and the caches cold."""
        if expected_us > _LONG_US:
            return self._time(launches, 1, seconds)
        if hold and expected_us < self._short_us:
            return self._time(launches, 1 + _HELD_SAMPLES, seconds, hold=True)[1:]
        return self._time(launches, 1 + min(max(int(_BURST_US / expected_us), 1), _MOST_SAMPLES), seconds)[1:]

    def _build_missing(self, launches: Launches) -> None:
        """A worker that replaces a dead one must build again, and not on the trial's clock."""
        if missing := self.lacking([launch.variant for launch in launches]):
            with deadline(BUILD_SECONDS):
                self._library.build(missing)

    def _time(self, launches: Launches, count: int, seconds: float, hold: bool = False) -> list[float]:
        with deadline(count * seconds):
            return self._arena.time(launches, count, hold)

    def _judging_seconds(self) -> float:
        return 0.5 + sum(zone.nbytes for zone in self._arena.zones) / 20e6

    def _limits(self, variant: Variant) -> Limits | str:
        try:
            return limits_of(self._library.kernel(variant), self._device)
        except KernelError as error:
            return str(error)


def main() -> NoReturn:
    watchdog.enable()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows a library that loads asks about standard input, and hangs if another thread is reading it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A kernel's printf must reach neither the replies nor the user's terminal.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    threading.Thread(target=_follow_parent, args=(os.getppid(),), daemon=True).start()
    service = Service()
    try:
        # The first call loads the drivers, and nothing is read meanwhile.
        reply = _answer(service, *channel.receive(requests, int(sys.argv[1])))
        threading.Thread(target=_receive, args=(requests, calls), daemon=True).start()
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = _answer(service, *calls.get())
    finally:
        # An orderly exit would wait for the driver, which may be stuck.
        traceback.print_exc()
        os._exit(3)


def _answer(service: Service, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(service, method)(*arguments)
    except (TrialFailed, Error) as failure:
        return failure.with_traceback(None)
    except (cl.Error, MemoryError) as error:
        return TrialFailed(Status.CRASH, f"the device failed: {error or 'out of memory'}", fatal=True)


def _receive(requests: IO[bytes], calls: queue.SimpleQueue[Call]) -> NoReturn:
    try:
        while True:
            calls.put(channel.receive(requests, int(sys.argv[1])))
    finally:
        traceback.print_exc()
        os._exit(3)


def _follow_parent(parent: int) -> NoReturn:
    """A fork of the parent keeps the pipe open, so its closing is not enough."""
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(3)
