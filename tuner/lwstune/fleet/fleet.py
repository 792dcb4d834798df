"""`lwstune.Fleet`: users' own kernels on a Dask cluster."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.clsource.scan import absolute_includes
from lwstune.errors import InputError, TuningError
from lwstune.model.data import Data
from lwstune.model.device import DeviceKey
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result
from lwstune.opencl.programs import Programs
from lwstune.store.file import Database, locate
from lwstune.user.call import Call
from lwstune.user.describe import describe, with_data
from lwstune.user.kernel import Kernel

_log = logging.getLogger("lwstune")


class Fleet:
    """Tunes calls on every kind of device that the scheduler's workers have, and stores the winners in `db`.

    `queue` is where the calls' arguments are. Nothing is measured on it.
    """

    def __init__(self, queue: cl.CommandQueue, scheduler: str, db: Database = None) -> None:
        if not isinstance(queue, cl.CommandQueue):
            raise InputError(f"a {type(queue).__name__} is no pyopencl.CommandQueue; pass the arguments' queue")
        self._queue, self._scheduler, self._path = queue, scheduler, locate(db)
        self._programs = Programs(queue)
        self._calls: dict[str, tuple[Call, str]] = {}

    def add(
        self,
        kernel: Kernel,
        size: int | Sequence[int],
        *args: Any,
        rtol: float | None = None,
        atol: float | None = None,
        reference: Any = None,
    ) -> str:
        """Copies a call's arguments as they are now, and gives its config_id. Of two with one id the last counts."""
        from lwstune.fleet.cluster import pack
        from lwstune.fleet.job import Job

        call = describe(self._queue, self._programs, kernel, size, args)
        if not isinstance(call, Call):
            raise InputError("a fleet tunes single kernels only; tune a pipeline with a Runtime on each device")
        call, checks = with_data(self._queue, call, args, reference, rtol, atol)
        call = _portable(call)
        pack(Job(replace(call, snapshot=None)))
        self._calls[call.config_id] = call, checks
        return call.config_id

    def tune(
        self,
        *,
        device: str | None = None,
        mode: str = "normal",
        trials: int | None = None,
        budget: float | None = None,
        timeout: float | None = None,
        seed: int = 0,
        force: bool = False,
        sampler: Any = None,
    ) -> dict[DeviceKey, dict[str, Result]]:
        """Each kind of device's results by config_id. `budget` is for all the calls together.

        If some cannot be tuned, TuningError names them after the rest have been stored.
        """
        from lwstune.fleet.cluster import connected
        from lwstune.fleet.job import Job
        from lwstune.fleet.scheduler import JobScheduler
        from lwstune.store.store import Store

        if not self._calls:
            raise InputError("the fleet has nothing to tune; add calls with add()")
        options = TuneOptions(mode, trials, budget, timeout, seed, force, sampler)
        jobs = [Job(*call) for call in self._calls.values()]
        job_scheduler = JobScheduler(jobs, options, _log.warning, time.monotonic())
        with connected(self._scheduler, device, Store(self._path), _log.warning, jobs) as pool:
            job_scheduler.run(pool, _log.info)
        if job_scheduler.failures:
            raise TuningError("\n".join(job_scheduler.failures))
        results: dict[DeviceKey, dict[str, Result]] = {}
        for outcome in job_scheduler.outcomes:
            results.setdefault(outcome.device, {})[outcome.identity.config_id] = outcome.result
        return results


def _portable(call: Call) -> Call:
    """The call with nothing left that only this process or this machine has."""
    source = call.source
    for path in absolute_includes(source):
        raise InputError(f"a worker cannot include {path}; include it by name, and give its folder with -I")
    # The headers' paths have their links resolved, and the worker must find them from the folders.
    source = source.with_folders(Path.resolve)
    kernel = copy.copy(call.kernel)
    kernel.config_id = kernel.config_id and call.config_id
    data = call.data()
    return replace(call, kernel=kernel, source=source, snapshot=partial(_given, data))


def _given(data: Data) -> Data:
    return data
