"""Builds a problem's variants before its search, where that is the cheaper way."""

from __future__ import annotations

import math
import threading
from contextlib import suppress

import pyopencl as cl

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.options import TuneOptions
from lwstune.model.problem import Problem
from lwstune.opencl.devices import address_of
from lwstune.tuning.builders import Builders
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.tuning.worker_process import Worker

# Up to this many variants, one program with all of them is cheaper than meeting them a few at a time.
_FEW_VARIANTS, _FEW_FOR_A_BUILDER, _FEW_COMBINATIONS = 20, 16, 128
# Builders repay their start on fewer variants if nothing waits for it.
_FEW_AT_WARM_UP = 7


def build_ahead(bench: TrialRunner, problem: Problem, device: Device, effort: TuneOptions) -> bool:
    """Says whether every variant is now built."""
    return _build_if_few(bench, _one_of_each(problem, device), effort, _FEW_VARIANTS)


def warm_up(opencl_device: cl.Device, problem: Problem, effort: TuneOptions) -> None:
    """Returns at once. The drivers load and build in other processes while the caller imports the tuning libraries."""
    worker, device = Worker.shared(address_of(opencl_device)), Device.of(opencl_device)
    is_cold = not worker.running
    worker.start()
    # On a CPU, building would only compete with the imports. A budget has to count all building.
    if not is_cold or device.kind == "cpu" or effort.budget:
        return
    from lwstune.tuning.device_lock import turn

    bench = TrialRunner(worker, Builders.shared(opencl_device), problem, device, problem.default(device), None)
    configs = _one_of_each(problem, device)
    bench.variants(configs)  # which it remembers, so the user's functions run in the user's thread alone

    def prepare() -> None:
        # The tuner will meet whatever goes wrong here, and report it or wait for its turn.
        with suppress(Exception), worker.reserved(), turn(opencl_device, waits=False), bench.builders.reserved():
            _build_if_few(bench, configs, effort, _FEW_AT_WARM_UP)

    threading.Thread(target=prepare, daemon=True).start()


def _one_of_each(problem: Problem, device: Device) -> list[Config]:
    """The default and a config for each combination of parameters; none if there are too many."""
    space = problem.space(device)
    if len(space.first_rows) > _FEW_COMBINATIONS:
        return []
    return [problem.default(device), *filter(None, (problem.adapt(space[row], device) for row in space.first_rows))]


def _build_if_few(bench: TrialRunner, configs: list[Config], effort: TuneOptions, few_for_the_worker: int) -> bool:
    count = len(bench.worker.lacking(bench.variants(configs))) if configs else math.inf
    if (needed := min(count, effort.most_trials)) > few_for_the_worker:
        bench.builders.start(needed)
    # A build is not cut short, so a budget waits for no more than a few.
    shared_out = _FEW_FOR_A_BUILDER * len(bench.builders.ready()) * (not effort.budget)
    if count > min(max(_FEW_VARIANTS, shared_out), effort.most_trials):
        return False
    bench.build(configs)
    return True
