"""What a worker does for its parent."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from typing import Any

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.data import Bytes, Data
from lwstune.model.launch import Launch, Variant
from lwstune.model.uses import ScalarUses
from lwstune.opencl.build import Limits, limits_of
from lwstune.opencl.devices import Address, device_at
from lwstune.worker import expected_output
from lwstune.worker.argument_types import require_types
from lwstune.worker.further_cases import further_cases
from lwstune.worker.further_inputs import FurtherInputs
from lwstune.worker.instruments import Instruments
from lwstune.worker.messages import STEADY_US, Baseline, Findings, InputCase, Timing
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.program_cache import ProgramCache
from lwstune.worker.watchdog import BUILD_SECONDS, deadline

_START_SECONDS = 60.0
_MOST_LIMITS = 1024
# A first sample is cold, so it prunes only what is both long and far behind.
_LONG_US, _FAR_BEHIND, _BEHIND = 2_000.0, 3.0, 1.5
_WARM_US = 20_000.0  # a launch this long warms the device up by itself
_BURST_US, _MOST_SAMPLES, _HELD_SAMPLES = 300.0, 7, 3
_MOSTLY, _MUCH_HIDDEN = 0.5, 0.1
_RUNS_OF_A_STEP = 3  # a step has more, but a right config takes a small part of the time that it is allowed


class Service:
    """What the parent can call. `seconds` limits one run of a config."""

    _checker: OutputChecker
    _further: FurtherInputs

    def __init__(self, ask: Callable[[int, Bytes, Bytes], bool]) -> None:
        self._ask = ask
        # A kernel is asked once, since its local memory later includes that of the last launch's arguments.
        self._first_limits = lru_cache(_MOST_LIMITS)(self._limits)

    def start(self, address: Address, builds_only: bool) -> None:
        with deadline(_START_SECONDS):
            self._device = device_at(address)
            self._context = cl.Context([self._device])
            profiled = cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)
            self._programs = ProgramCache(profiled)
            if not builds_only:
                # The first problem will need these, and the build leaves Python idle.
                with ThreadPoolExecutor(1) as meanwhile:
                    meanwhile.map(import_module, ["lwstune.compiler.frontend.parse", "numpy.ma", "numpy.random"])
                    self._instruments = Instruments(profiled)

    def lacking(self, variants: Sequence[Variant]) -> list[Variant]:
        return [variant for variant in variants if variant not in self._programs]

    def copy_gbps(self) -> float:
        return self._instruments.copy_gbps()

    def build(self, variants: Sequence[Variant]) -> list[Limits | str]:
        """Builds the variants, and gives the limits of each, or its build log if it fails."""
        with deadline(BUILD_SECONDS):
            self._programs.build(variants)
            return [self._first_limits(variant) for variant in variants]

    def load(self, data: Data, verifies: bool, default: Launches, short_us: float, seconds: float) -> Baseline:
        """Copies the data to the device and runs the default. `find_writes` and `settle` come next.

        Launches under `short_us` would run faster than the host enqueues them.
        """
        self.unload()
        self._short_us = short_us
        self._build_missing(default)
        with deadline(BUILD_SECONDS):
            for given in data.types:
                require_types(self._instruments.queue, given)
            data = replace(data, verify=self._ask if verifies else None)
            self._checker = checker = OutputChecker(self._instruments, self._programs, data, default)
            expected_output.describe_buffers(checker)
            checker.note_checksums()
        start = time.perf_counter()
        with deadline(seconds + self._judging_seconds()):
            if data.complete:
                events = checker.run(default)
                self._instruments.queue.finish()
                time_us = self._instruments.elapsed_us(events)
            else:
                time_us = checker.adopt_first()
                expected_output.require_reference(checker)
        self._default_us = time_us
        overhead = max(time.perf_counter() - start - time_us / 1e6, 0)
        writable = [each for each in checker.read_buffers() if each in checker.outputs or not each.read_only]
        return Baseline(time_us, overhead, () if data.complete else tuple(map(checker.buffers.index, writable)))

    def find_writes(self, region: int, seconds: float) -> None:
        with self._runs(_RUNS_OF_A_STEP, seconds):
            expected_output.find_writes(self._checker, self._checker.buffers[region])

    def settle(self, seconds: float) -> Findings:
        """Ends the loading, once the default has agreed with itself."""
        checker = self._checker
        with self._runs(1, seconds):
            expected_output.require_repeatable(checker)
        self._further = FurtherInputs(checker)
        if checker.data.complete:
            return Findings()
        outputs = checker.judged_outputs()
        unwritten = tuple((each.buffer.name, each.unwritten) for each in outputs if each.unwritten >= _MOSTLY)
        hides_writes = any(share > _MUCH_HIDDEN for each in checker.buffers for share in each.revealing.values())
        return Findings(hides_writes or bool(self._further.roles.constant), unwritten)

    def unload(self) -> None:
        self._instruments.release_cache_filler()
        for name in ("_checker", "_further"):
            vars(self).pop(name, None)

    def check(self, launches: Launches, seconds: float) -> Timing:
        self._build_missing(launches)
        self._further.forget()
        with self._runs(1, seconds):
            return Timing((self._checker.trial(launches),))

    def cases(self, finalists: Sequence[Launches]) -> list[InputCase]:
        with deadline(BUILD_SECONDS):
            return list(further_cases(self._checker, self._further.roles, finalists))

    def examine(self, case: InputCase, launches: Launches | None, seconds: float) -> float | None:
        """Checks the launches on the case. Without any, gives the default's time on it, or None if it is of no use."""
        self._build_missing([*(launches or ()), *self._checker.default])
        with self._runs(_RUNS_OF_A_STEP, seconds):
            if launches is None:
                return self._further.default_us if self._further.prepare(case) else None
            self._further.examine(case, launches)
        return None

    def rewrite_step(self, step: Callable[..., Any], arguments: Sequence[Any], seconds: float) -> Any:
        """Calls one of the functions of `rewrite_trials`."""
        self._build_missing([*self._checker.default, *(each for each in arguments if isinstance(each, Launch))])
        self._further.forget()
        with self._runs(_RUNS_OF_A_STEP, seconds):
            return step(self._checker, *arguments)

    def scalar_uses(self, launches: Launches) -> list[ScalarUses | None]:
        """What each launch does with its arguments; None where its source cannot be followed."""
        with deadline(BUILD_SECONDS):
            return [expected_output.uses_in(self._checker, launch) for launch in launches]

    def measure(self, launches: Launches, best_us: float, seconds: float) -> Timing:
        """Checks a config, which also warms it up, and times it as closely as its chance of winning deserves."""
        if self._default_us > STEADY_US and launches == self._checker.default and not self._checker.data.complete:
            return Timing((self._default_us,))  # loading has checked and timed it
        (first,) = self.check(launches, seconds).samples_us
        if self._checker.data.cold:
            (first,) = self._time(launches, 1, seconds)
        if first > max(_LONG_US, _FAR_BEHIND * best_us) or first > max(_WARM_US, _BEHIND * best_us):
            return Timing((first,), pruned=True)
        if first > STEADY_US:
            return Timing((first,))
        samples = self._samples(launches, first, True, seconds)
        if min(first, *samples) > _BEHIND * best_us:
            return Timing((min(first, *samples),), pruned=True)
        samples += [first] if first > _WARM_US else []
        while len(samples) < (2 if first > _LONG_US else 3):
            samples += self._time(launches, 1, seconds)
        return Timing(tuple(samples))

    def time_unchecked(self, launches: Launches, seconds: float) -> float:
        self._build_missing(launches)
        self._further.forget()
        with self._runs(2, seconds):
            return self._checker.time_unchecked(launches)

    def sample(self, launches: Launches, expected_us: float, hold: bool, seconds: float) -> Timing:
        """Times one turn in the final round."""
        self._build_missing(launches)
        self._further.forget()
        with self._runs(1, seconds):
            self._checker.reset()
        return Timing(tuple(self._samples(launches, expected_us, hold, seconds)))

    def _samples(self, launches: Launches, expected_us: float, hold: bool, seconds: float) -> list[float]:
        """Times a long launch once. A short one is repeated, less its first time, which finds the caches cold."""
        if expected_us > _LONG_US or self._checker.data.cold:
            return self._time(launches, 1, seconds)
        if hold and expected_us < self._short_us:
            return self._time(launches, 1 + _HELD_SAMPLES, seconds, hold=True)[1:]
        return self._time(launches, 1 + min(max(int(_BURST_US / expected_us), 1), _MOST_SAMPLES), seconds)[1:]

    def _build_missing(self, launches: Launches) -> None:
        """Builds what a dead worker had built, and not on the trial's clock."""
        if missing := self.lacking([launch.variant for launch in launches]):
            with deadline(BUILD_SECONDS):
                self._programs.build(missing)

    def _time(self, launches: Launches, count: int, seconds: float, hold: bool = False) -> list[float]:
        with deadline(count * seconds):
            return self._checker.time(launches, count, hold)

    def _runs(self, count: int, seconds: float) -> AbstractContextManager[None]:
        """The deadline for this many runs with their checks."""
        return deadline(count * seconds + self._judging_seconds())

    def _judging_seconds(self) -> float:
        return 0.5 + sum(each.nbytes for each in self._checker.buffers) / 20e6

    def _limits(self, variant: Variant) -> Limits | str:
        try:
            return limits_of(self._programs.kernel(variant), self._device)
        except KernelError as error:
            return str(error)
