"""Turns one problem's configs into trials, and outlives the workers that they kill."""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from lwstune.errors import KernelError, TuningError
from lwstune.model.config import Config
from lwstune.model.data import Data
from lwstune.model.device import Device
from lwstune.model.identity import Origin
from lwstune.model.launch import Local, Variant
from lwstune.model.result import Status, Trial
from lwstune.opencl.build import Limits
from lwstune.opencl.shared_memory import shared
from lwstune.search.space import Space
from lwstune.tuning.budget import Budget
from lwstune.tuning.compilers import Compilers
from lwstune.tuning.memory_limits import require_host_room
from lwstune.tuning.problem import Problem, shrink
from lwstune.tuning.worker_process import Worker
from lwstune.worker.messages import Baseline, Findings, Timing, TrialFailed

_DEFAULT_CONFIG_SECONDS = 60.0
_FIRST_LAUNCH_SECONDS = 2.5
_SLOWEST_AGAINST_DEFAULT = 50
_LONGEST_MESSAGE = 4000
_RECENT_CONFIGS = 256
_FEWEST_FURTHER_RUNS = 4  # of the default after its first, without which no other config can win
# What the worker's methods are doing, in words for a user. All others are checking.
_STEPS = {"build": "building", "load": "running the original"} | dict.fromkeys(
    ("measure", "sample", "time_unchecked"), "timing"
)
# A launch shorter than this is timed behind a held queue. A CPU's device and host would compete for the cores.
_SHORT_US, _SHORT_ON_CPU_US = 40.0, 0.0
# Roughly what a checked run takes beyond its launch: a fixed part, and a pass over the data.
_RUN_SECONDS, _BYTES_PER_SECOND, _BYTES_PER_SECOND_ON_CPU = 1e-4, 3e11, 5e9


class TrialRunner:
    """Builds, checks and times one problem's configs on a worker.

    Once the default has run, any call to the worker may raise OutOfTime. `step` hears what each call is for.
    """

    def __init__(
        self,
        worker: Worker,
        compilers: Compilers,
        problem: Problem,
        device: Device,
        timeout: float | None,
        cold: bool = False,
        budget: Budget | None = None,
        step: Callable[[str], None] | None = None,
    ) -> None:
        self.worker, self.problem, self.device, self.default = worker, problem, device, problem.default(device)
        self._compilers, self._timeout, self._cold = compilers, timeout, cold
        self.on_cpu = device.kind == "cpu"
        # Then every config computes what the default does by construction, and only a compiler can be at fault.
        self.only_rewrites = problem.identity.origin == Origin.CAPTURED
        self.short_us = _SHORT_ON_CPU_US if self.on_cpu else _SHORT_US
        self.seconds = self._first_seconds = (
            _DEFAULT_CONFIG_SECONDS if timeout is None else timeout + _FIRST_LAUNCH_SECONDS
        )
        self._built: dict[Variant, Limits | TrialFailed] = {}
        # Runners on other workers build the same programs, so that the driver's cache serves them all.
        self._programs: dict[Variant, list[Variant]] = {}
        self._build_times: dict[Variant, float] = {}
        self._deadly_regions: set[int] = set()  # at other start values, they have killed a worker
        self._loaded = False
        self._data: Data | None = None
        self.started, self.budget, self._step = time.monotonic(), budget or Budget(), step
        self.build_seconds = 0.0  # for each variant of the last build
        # These are known once the data is loaded.
        self.default_us, self.findings = 0.0, Findings()
        self.launches = lru_cache(_RECENT_CONFIGS)(partial(problem.launches, device=device))

    @cached_property
    def space(self) -> Space:
        """The problem's space, which remembers what its constraints have answered."""
        return self.problem.space(self.device)

    def on_worker(self, worker: Worker) -> TrialRunner:
        """A runner for the same problem and data on another worker. It has no budget."""
        other = copy.copy(self)
        other.worker, other._built, other._loaded, other.budget, other._step = worker, {}, False, Budget(), None
        return other

    def fit_default(self) -> Config:
        """The default, with a smaller group if its built kernel allows less than the device does."""
        while (limits := self.limits(self.default)) and not limits.allow(self.default.local_size):
            self.default = shrink(self.problem, self.default, self.device, limits.max_group_size)
        return self.default

    def variants(self, configs: Iterable[Config]) -> list[Variant]:
        return list(dict.fromkeys(launch.variant for config in configs for launch in self.launches(config)))

    def build(self, configs: Iterable[Config]) -> None:
        """Builds together whatever these configs need."""
        missing = [variant for variant in self.variants(configs) if variant not in self._built]
        new = [variant for variant in missing if variant not in self._programs]
        self._programs |= dict.fromkeys(new, new)
        start = time.monotonic()
        if len(new) > 1:
            with self._waiting("build"):
                self._compilers.build(self.worker, new)
        for variant in missing:
            self._build([each for each in self._programs[variant] if each not in self._built])
        self._build_times |= dict.fromkeys(new, (time.monotonic() - start) / max(len(new), 1))

    def with_costs(self, trial: Trial) -> Trial:
        """The trial with its kernels' share of the time that their builds took, and the local memory that they need."""
        launches, needs = self.launches(trial.config), []
        for launch in launches:
            if isinstance(built := self._built.get(launch.variant), Limits):
                needs.append(built.local_memory + sum(each.nbytes for each in launch.arguments if type(each) is Local))
        seconds = sum(self._build_times.get(variant, 0) for variant in self.variants([trial.config]))
        return replace(trial, build_seconds=seconds, local_memory=max(needs) if len(needs) == len(launches) else None)

    def has_time_to_build(self, configs: Iterable[Config]) -> bool:
        """Whether building these configs would leave most of the budget's rest for trying them."""
        missing = sum(variant not in self._built for variant in self.variants(configs))
        return 2 * missing * self.build_seconds < self.budget.left

    def limits(self, config: Config) -> Limits | None:
        """What the config's kernels allow; None if they do not build."""
        self.build([config])
        built = [self._built[variant] for variant in self.variants([config])]
        limits = [entry for entry in built if isinstance(entry, Limits)]
        return min(limits, key=lambda entry: entry.max_group_size) if len(limits) == len(built) else None

    def load(self, meanwhile: Callable[[], object] | None = None) -> None:
        """Gives the worker the data, unless it has it."""
        while not self._loaded:
            self._load(meanwhile)

    def check(self, config: Config) -> Trial:
        return self._trials("check", [(config,)])[0]

    def measure(
        self, configs: Sequence[Config], best_us: float, meanwhile: Callable[[], None] | None = None
    ) -> list[Trial]:
        """The first config's trial, and those of as many more as run before one fails to build or kills the worker."""
        return self._trials("measure", [(config, best_us) for config in configs], meanwhile)

    def sample(self, turns: Sequence[tuple[Config, float]], *, hold: bool = True) -> list[Trial]:
        """Times each config, given with the time expected of it. Without `hold`, launches go as a program's would."""
        trials: list[Trial] = []
        while len(trials) < len(turns):
            trials += self._trials("sample", [(*turn, hold) for turn in turns[len(trials) :]])
        return trials

    def calls_on_data(self, method: str, argument_lists: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Makes `Worker.calls` on a worker that has the data."""
        self.load()
        with self._waiting(method):
            return self.worker.calls(method, argument_lists)

    def call_on_data(self, method: str, *arguments: Any) -> Any:
        self.load()
        return self._call(method, *arguments)

    def run_seconds(self, launch_us: float) -> float:
        """About how long a checked run takes."""
        rate = _BYTES_PER_SECOND_ON_CPU if self.on_cpu else _BYTES_PER_SECOND
        return _RUN_SECONDS + launch_us / 1e6 + sum(self.problem.allocations) / rate

    def trial_seconds(self, config: Config) -> float:
        """How long one run of a config may take in the search. One that is far too slow may not use up a budget."""
        if config == self.default:
            return self.seconds
        return min(self.seconds, max(self.budget.left / 2, 0.5 + 3 * self.default_us / 1e6))

    def copy_gbps(self) -> float | None:
        """Measures the device's bandwidth; None if it has no room for that."""
        with suppress(TrialFailed):
            return float(self._call("copy_gbps"))
        return None

    def require_default(self, trial: Trial) -> Trial:
        """Gives the trial back, unless it is the default's and has failed, which is an error."""
        if trial.config == self.default and not trial.passed:
            raise self._refusal(trial.status, trial.message)
        return trial

    def _refusal(self, status: Status, message: str) -> TuningError | KernelError:
        """The error for a default that fails."""
        kind = KernelError if status in (Status.BUILD_ERROR, Status.LAUNCH_ERROR) else TuningError
        remedy = "; if it is only slow, pass a larger timeout" if status == Status.TIMEOUT else ""
        subject = f"cannot tune {self.problem.identity.config_id}: its default config ({self.default})"
        error = kind(f"{subject} fails with {status}: {message}{remedy}")
        error.fault = message.partition("\n")[0].partition(". ")[0]
        return error

    def close(self) -> None:
        self.budget.close()
        self.worker.verify = None
        if self.worker.running and self._loaded:
            with suppress(TrialFailed):
                self.worker.call("unload")
        self._loaded, self._data = False, None

    def read_data(self) -> Data:
        if self._data:
            return self._data
        require_host_room(self.problem, self.device)
        data = self.problem.data()
        regions = [
            replace(
                each, initial=shared(each.initial), expected=None if each.expected is None else shared(each.expected)
            )
            for each in data.regions
        ]
        self._data = replace(data, regions=tuple(regions), cold=self._cold)
        return self._data

    @contextmanager
    def _waiting(self, method: str) -> Iterator[None]:
        """Wraps a block that calls the worker. A worker that dies in it takes the loaded data with it."""
        if self._step:
            self._step(_STEPS.get(method, "checking"))
        try:
            with self.budget.waiting():
                yield
        finally:
            self._loaded &= self.worker.running

    def _interrupt(self) -> None:
        self._compilers.interrupt()
        self.worker.interrupt()

    def _call(self, method: str, *arguments: Any, meanwhile: Callable[[], object] | None = None) -> Any:
        with self._waiting(method):
            return self.worker.call(method, *arguments, meanwhile=meanwhile)

    def _shares_memory_with_earlier_kernels(self) -> bool:
        """Whether a crash may be due to an earlier kernel, which overran a __local array and spoilt the heap."""
        return self.on_cpu and self.worker.has_worked

    def _build(self, variants: Sequence[Variant]) -> None:
        if not variants:
            return
        was_used = self._shares_memory_with_earlier_kernels()
        try:
            with self._waiting("build"):
                self.worker.require_health()
            start = time.monotonic()
            answers = self._call("build", variants)
            self.build_seconds = (time.monotonic() - start) / len(variants)
            for variant, built in zip(variants, answers, strict=True):
                self._built[variant] = TrialFailed(Status.BUILD_ERROR, built) if isinstance(built, str) else built
        except TrialFailed as failure:
            # The compiler crashed or hung: find out on which.
            if len(variants) == 1 and not (was_used and failure.status == Status.CRASH):
                self._built[variants[0]] = TrialFailed(Status.BUILD_ERROR, f"the compiler failed: {failure.message}")
            for variant in variants:
                self._build([] if variant in self._built else [variant])

    def _trials(
        self, method: str, calls: Sequence[tuple[Any, ...]], meanwhile: Callable[[], None] | None = None
    ) -> list[Trial]:
        """Calls a method that gives timings. Each call is a config and the method's further arguments."""
        try:
            self._require_built(calls[0][0])
        except TrialFailed as failure:
            return [trial_of(calls[0][0], failure)]
        calls = list(itertools.takewhile(lambda call: self.limits(call[0]), calls))
        self.load()
        seconds = self.trial_seconds(calls[0][0]) if method == "measure" else self.seconds
        arguments = [(self.launches(config), *rest, seconds) for config, *rest in calls]
        with self._waiting(method):
            answers = self.worker.calls(method, arguments, meanwhile)
        return [trial_of(call[0], answer) for call, answer in zip(calls, answers, strict=False)]

    def _require_built(self, config: Config) -> None:
        self.build([config])
        for variant in self.variants([config]):
            if isinstance(built := self._built[variant], TrialFailed):
                raise TrialFailed(built.status, built.message)

    def _load(self, meanwhile: Callable[[], object] | None) -> None:
        """Gives the worker the data. Leaves `_loaded` unset if it is worth another try, as when the worker has died."""
        default, was_used = self.launches(self.default), self._shares_memory_with_earlier_kernels()
        try:
            self._require_built(self.default)
            data, self.worker.verify = replace(self.read_data(), verify=None), self.read_data().verify
            self._loaded = self.worker.has_worked = True
            arguments = data, bool(self.worker.verify), default, self.short_us, self._first_seconds
            baseline: Baseline = self._call("load", *arguments, meanwhile=meanwhile)
        except TrialFailed as failure:
            # The compilers' contexts may have taken the memory that it needs.
            lacked_memory = failure.status in (Status.CRASH, Status.LAUNCH_ERROR) and self._compilers.stop()
            if lacked_memory or (was_used and failure.status == Status.CRASH):
                self._loaded = False
                return
            raise self._refusal(failure.status, failure.message) from None
        self.default_us = self.default_us or baseline.time_us
        self.budget.enforce(self._interrupt, _FEWEST_FURTHER_RUNS * baseline.time_us / 1e6)
        allowed = 1 + _SLOWEST_AGAINST_DEFAULT * baseline.time_us / 1e6 if self._timeout is None else self._timeout
        self.seconds = allowed + 1 + min(2 * baseline.overhead_seconds, _FIRST_LAUNCH_SECONDS)
        for region in [each for each in baseline.writable if each not in self._deadly_regions]:
            try:
                self._call("find_writes", region, self.seconds)
            except TrialFailed:
                # The buffer may be left in any state.
                self._deadly_regions.add(region)
                self._loaded = False
                return
        try:
            self.findings = self._call("settle", self.seconds)
        except TrialFailed as failure:
            raise self._refusal(failure.status, failure.message) from None


def trial_of(config: Config, answer: Timing | Exception) -> Trial:
    if isinstance(answer, TrialFailed):
        return Trial(config, answer.status, message=answer.message[:_LONGEST_MESSAGE])
    if isinstance(answer, Exception):
        raise answer
    return Trial(config, Status.PRUNED if answer.pruned else Status.OK, answer.samples_us)
