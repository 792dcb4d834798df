"""Keeps a search from waiting for the compiler, or for the calls to its worker.

- Few variants are built before the search, in one program.
- Rewrites of a large kernel can take a CPU's compiler seconds each. Those are built only when the search asks for them.
- Many variants are built side by side, where the driver has a cache: see compilers.py.
- PoCL compiles for each local size at its first launch. So several workers check a batch side by side, and then each
  times its own configs while the others rest.
- A GPU's trial can be as short as a call to the worker, so there a whole batch is sent at once.
"""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import pyopencl as cl

from lwstune.errors import Error
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.options import TuneOptions
from lwstune.model.result import Trial
from lwstune.opencl.devices import address_of
from lwstune.tuning.compilers import Compilers, shares_of
from lwstune.tuning.part_timing import PartTiming
from lwstune.tuning.problem import Problem
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.tuning.worker_process import Worker

# Up to this many variants, one program with all of them is cheaper than meeting them a few at a time.
_FEW_VARIANTS, _FEW_FOR_A_COMPILER, _FEW_COMBINATIONS = 20, 16, 128
# Compilers repay their start on fewer variants if nothing waits for it.
_FEW_AT_WARM_UP = 7
_SLOW_BUILD_SECONDS = 0.5
_MOST_WORKERS = 6
_MOST_BYTES = 2**24  # of a problem, since each further worker holds its own copies
# Further workers start if, going by the first trials, those likely to come would compile for longer than a start.
_START_SECONDS, _FIRST_TRIALS, _LIKELY_TRIALS = 1.0, 2, 30
_LONG_US = 30_000.0  # beside such a launch, compiling hardly counts
_CHEAP_SECONDS, _CHEAP_BATCH = 0.002, 6
_CAREFUL_TRIALS = 12  # the first, of which each teaches the search much


class CompilePool:
    """Builds and measures a search's configs: one at a time, until trials have proved costly or cheap."""

    def __init__(self, runner: TrialRunner, compilers: Compilers, options: TuneOptions) -> None:
        self._runner, self._compilers, self._options = runner, compilers, options
        problem, device = runner.problem, runner.device
        # A batch cannot stop in its middle, as a budget may need to. A GPU does not compile for each local size.
        suits = runner.on_cpu and sum(problem.allocations) <= _MOST_BYTES and runner.budget.left == math.inf
        self._workers = runner.worker.colleagues(min(device.compute_units, _MOST_WORKERS) - 1 if suits else 0)
        self.builds_singly = _builds_slowly(runner)
        self.all_built = not self.builds_singly and _build_if_few(runner, compilers, options)
        self._trials = min(runner.space.size, options.most_trials)
        self._cheap, self._count, self._compiling_seconds = False, 0, 0.0
        self._batch: list[Config] = []
        self._measured: dict[Config, Trial] = {}
        self._others: list[TrialRunner] = []
        self._parts = PartTiming(runner) if options.stops_early and not options.cold else None
        self._checked: dict[Config, tuple[TrialRunner, Trial]] = {}

    @property
    def batch(self) -> int:
        """How many configs to ask for at once. Two for each worker even out their compile times."""
        return _CHEAP_BATCH if self._cheap and self._count >= _CAREFUL_TRIALS else 2 * (1 + len(self._others))

    @property
    def compilers(self) -> int:
        """How many variants can be built side by side."""
        return len(self._compilers.ready())

    def prepare(self, configs: Sequence[Config]) -> None:
        if not self.builds_singly and self._runner.has_time_to_build(configs):
            self._runner.build(configs)
        self._batch = list(configs)
        self._measured.clear()  # what is left of the last batch was ruled out
        if not self._others or len(configs) < 2:
            return
        waiting = deque(configs)
        threads = [threading.Thread(target=self._help, args=(other, waiting), daemon=True) for other in self._others]
        for thread in threads:
            thread.start()
        try:
            self._check(self._runner, waiting)
        finally:
            waiting.clear()
        for thread in threads:
            thread.join()

    def measure(self, config: Config, best_us: float, plan: Callable[[], None] | None = None) -> Trial:
        """Gives a config's trial. It may call `plan` meanwhile, where that takes as long and disturbs nothing."""
        if not self._measured and self._needs_help() and config in self._batch:
            self._others = [self._runner.on_worker(worker) for worker in self._workers]
            self.prepare(self._batch[self._batch.index(config) :])
        self._count += 1
        if config in self._measured:
            return self._measured.pop(config)
        runner, checked = self._checked.pop(config, (self._runner, None))
        if checked and not checked.passed:
            return checked
        parts = None if checked or config in self._options.first else self._parts
        start = time.monotonic()
        if parts and (trial := parts.too_slow(config, best_us)):
            self._compiling_seconds += time.monotonic() - start
            return trial
        runs_ahead = self._cheap and not self._options.budget and not checked and config in self._batch
        batch = self._batch[self._batch.index(config) :] if runs_ahead else [config]
        meanwhile = plan if len(batch) >= _CHEAP_BATCH and runner.short_us else None
        trial, *further = runner.measure(batch, best_us, meanwhile)
        seconds = (time.monotonic() - start) / (1 + len(further))
        self._measured |= {each.config: each for each in further}
        if parts:
            parts.learn(trial)
        self._cheap = trial.passed and seconds < _CHEAP_SECONDS
        self._compiling_seconds += max(seconds - 4 * sum(trial.samples_us) / 1e6, 0)
        return trial

    def close(self) -> None:
        for other in self._others:
            other.close()

    def _needs_help(self) -> bool:
        if self._others or not self._workers or self._count < _FIRST_TRIALS or self._runner.default_us > _LONG_US:
            return False
        return self._compiling_seconds / self._count * min(self._trials - self._count, _LIKELY_TRIALS) > _START_SECONDS

    def _help(self, runner: TrialRunner, waiting: deque[Config]) -> None:
        # A config that another worker cannot take is left to the first, which reports what is wrong.
        with suppress(Error), runner.worker.reserved():
            runner.worker.require_health()
            self._check(runner, waiting)

    def _check(self, runner: TrialRunner, waiting: deque[Config]) -> None:
        while True:
            try:
                config = waiting.popleft()
            except IndexError:
                return
            self._checked[config] = runner, runner.check(config)


def warm_up(opencl_device: cl.Device, problem: Problem, options: TuneOptions) -> None:
    """Has the drivers load and build in other processes, while the caller imports the tuning libraries."""
    worker, device = Worker.shared(address_of(opencl_device)), Device.of(opencl_device)
    worker.start()
    is_cold, worker.was_warmed_up = not (worker.has_worked or worker.was_warmed_up), True
    # On a CPU, building would only compete with the imports. A budget has to count all building.
    if not is_cold or device.kind == "cpu" or options.budget or options.only_first:
        return
    compilers = Compilers.shared(opencl_device)
    runner = TrialRunner(worker, compilers, problem, device, None)
    variants = runner.variants(_one_of_each(runner))
    if needed := _worth_compilers(len(variants) or math.inf, options, _FEW_AT_WARM_UP):
        compilers.spawn(needed)
        from lwstune.tuning.device_lock import device_lock

        # Making contexts disturbs timings, so none is begun while another tuner is at work.
        with suppress(TimeoutError), device_lock(opencl_device, waits=False):
            compilers.start(needed)
    if variants and _are_few(len(variants), len(compilers.running()), options):
        for builder, share in shares_of(compilers.running(), variants) or [(worker, variants)]:
            builder.build_ahead(share)


def _one_of_each(runner: TrialRunner) -> list[Config]:
    """The default and a config for each combination of parameters; none if there are too many."""
    problem, device = runner.problem, runner.device
    configs = runner.space.variants(_FEW_COMBINATIONS)
    if configs is None:
        return []
    return [problem.default(device), *filter(None, (problem.adapt(config, device) for config in configs))]


def _worth_compilers(lacking: float, options: TuneOptions, few_for_the_worker: int) -> float:
    """How many variants will be built; 0 if the worker may as well build them alone."""
    needed = min(lacking, options.most_trials)
    return needed if needed > few_for_the_worker else 0


def _are_few(lacking: float, compilers: int, options: TuneOptions) -> bool:
    """Whether to build them all before the search. A budget waits for only a few."""
    shared_out = 0 if options.budget else _FEW_FOR_A_COMPILER * compilers
    return lacking <= min(max(_FEW_VARIANTS, shared_out), options.most_trials)


def _builds_slowly(runner: TrialRunner) -> bool:
    """Whether the rewrites of a program's kernel take a CPU's compiler long, as building one of them shows."""
    if not (runner.on_cpu and runner.only_rewrites) or runner.device.key.compiles_at_launch:
        return False
    configs = _one_of_each(runner)[1:]
    runner.build(configs[len(configs) // 2 :][:1])
    return runner.build_seconds > _SLOW_BUILD_SECONDS


def _build_if_few(runner: TrialRunner, compilers: Compilers, options: TuneOptions) -> bool:
    """Builds all variants if they are few, and says whether it did."""
    configs = _one_of_each(runner)
    count = len(runner.worker.lacking(runner.variants(configs))) if configs else math.inf
    if needed := _worth_compilers(count, options, _FEW_AT_WARM_UP if runner.only_rewrites else _FEW_VARIANTS):
        compilers.start(needed)
    if not _are_few(count, len(compilers.ready()), options):
        return False
    if not runner.has_time_to_build(configs):
        return False
    runner.build(configs)
    return True
