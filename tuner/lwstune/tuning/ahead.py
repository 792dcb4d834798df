"""Builds a problem's variants before its search, where that is the cheaper way. It imports no heavy library."""

from __future__ import annotations

import math
import threading
from contextlib import suppress

import pyopencl as cl

from lwstune.measure.bench import Bench
from lwstune.measure.builders import Builders
from lwstune.measure.process import Worker
from lwstune.model.device import Device
from lwstune.model.effort import Effort
from lwstune.model.problem import Problem
from lwstune.opencl.devices import address_of

# Up to this many variants, one program with all of them is cheaper than meeting them a few at a time.
_FEW_VARIANTS, _FEW_FOR_A_BUILDER, _FEW_COMBINATIONS = 20, 16, 128
# Builders repay their start on fewer variants if nothing waits for it.
_FEW_AT_WARM_UP = 7


def build_ahead(bench: Bench, problem: Problem, device: Device, effort: Effort, warming_up: bool = False) -> bool:
    """Says whether every variant is now built."""
    space = problem.space(device)
    rows = space.first_rows.tolist() if len(space.first_rows) <= _FEW_COMBINATIONS else []
    configs = [problem.default(device), *filter(None, (problem.adapt(space[row], device) for row in rows))]
    count = len(bench.worker.lacking(bench.variants(configs))) if rows else math.inf
    if (needed := min(count, effort.most_trials)) > (_FEW_AT_WARM_UP if warming_up else _FEW_VARIANTS):
        bench.builders.start(needed)
    # A build is not cut short, so a budget waits for no more than a few.
    shared_out = _FEW_FOR_A_BUILDER * len(bench.builders.ready()) * (not effort.budget)
    if count > min(max(_FEW_VARIANTS, shared_out), effort.most_trials):
        return False
    bench.build(configs)
    return True


def warm_up(opencl_device: cl.Device, problem: Problem, effort: Effort) -> None:
    """Returns at once. The drivers load and build in other processes while the caller imports the tuning libraries."""
    worker, device = Worker.shared(address_of(opencl_device)), Device.of(opencl_device)
    is_cold = not worker.running
    worker.start()
    # The device's lock is not held yet, and building on a CPU would disturb another tuner's timings.
    if is_cold and device.kind != "cpu":
        problem.space(device)  # here, so that the user's constraints run in the user's thread
        bench = Bench(worker, Builders.shared(opencl_device), problem, device, problem.default(device), None)

        def prepare() -> None:
            # The tuner will meet whatever goes wrong here, and report it.
            with suppress(Exception), worker.reserved(), bench.builders.reserved():
                build_ahead(bench, problem, device, effort, warming_up=True)

        threading.Thread(target=prepare, daemon=True).start()
