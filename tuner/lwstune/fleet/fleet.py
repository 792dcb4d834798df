"""`lwstune.Fleet`: users' own kernels on a Dask cluster."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyopencl as cl

from lwstune.errors import InputError, TuningError
from lwstune.fleet.job import Job
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result
from lwstune.model.size_range import SizeRange
from lwstune.opencl.call_arguments import on_device
from lwstune.opencl.programs import Programs
from lwstune.problems.data_range import DataRange
from lwstune.problems.declarations import refuse_unknown
from lwstune.problems.describe import describe
from lwstune.problems.kernel import Kernel
from lwstune.problems.pipeline import Pipeline
from lwstune.problems.range_request import RangeRequest
from lwstune.problems.reference import Verify
from lwstune.problems.sources import forget_sources
from lwstune.problems.tunable import Judging, tunable
from lwstune.store.file import Database, locate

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
        self._jobs: dict[Identity, Job] = {}

    def add(
        self,
        kernel: Kernel | Pipeline,
        size: int | Sequence[int],
        *args: Any,
        rtol: float | None = None,
        atol: float | None = None,
        reference: Any = None,
        verify: Verify | None = None,
        data_range: DataRange | None = None,
        **unknown: object,
    ) -> str:
        """Copies a call's arguments as they are now, and gives its config_id. Of two equal calls the last counts."""
        from lwstune.fleet.packing import pack, with_snapshot

        refuse_unknown("add", unknown, self.add)
        forget_sources()
        values = on_device(self._queue, args)
        call = describe(self._queue, self._programs, kernel, size, values)
        problem, checks = tunable(self._queue, call, values, Judging(reference, rtol, atol, verify, data_range))
        job = Job(with_snapshot(problem, None), checks, pack(problem))
        self._jobs[job.problem.identity] = job
        return call.config_id

    def add_range(
        self,
        kernel: Kernel | Pipeline,
        low: int | Sequence[int],
        high: int | Sequence[int],
        make_args: Callable[[Any], Sequence[Any]],
        *,
        sizes: Iterable[int | Sequence[int]] = (),
        rtol: float | None = None,
        atol: float | None = None,
        reference: Callable[..., Any] | None = None,
        verify: Verify | None = None,
        data_range: DataRange | None = None,
        **unknown: object,
    ) -> str:
        """Adds a range as `Runtime.tune_range` takes it, and gives its name. `make_args` runs on the workers."""
        from lwstune.fleet.packing import pack_range, with_snapshot

        refuse_unknown("add_range", unknown, self.add_range)
        forget_sources()
        judging = Judging(reference, rtol, atol, verify, data_range)
        request = RangeRequest.of(low, high, make_args, sizes, judging)
        values = request.arguments(self._queue, request.high)
        call = describe(self._queue, self._programs, kernel, request.high, values)
        call.config_id = f"{call.own_id}_from_{size_text(request.low)}"
        packed = pack_range(call.config_id, (kernel, low, high, make_args), {**vars(judging), "sizes": request.sizes})
        job = Job(with_snapshot(tunable(self._queue, call, values)[0], None), packed=packed, is_range=True)
        self._jobs[job.problem.identity] = job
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
        cold: bool = False,
        **unknown: object,
    ) -> dict[DeviceKey, dict[str, Result | SizeRange]]:
        """Gives each kind of device's results and ranges by name. `budget` is for all the calls together.

        If some cannot be tuned, TuningError names them after the rest have been stored.
        """
        from lwstune.fleet.cluster import connected
        from lwstune.fleet.packing import holds_bytecode
        from lwstune.fleet.scheduler import JobScheduler
        from lwstune.store.store import Store

        refuse_unknown("tune", unknown, self.tune)
        if not self._jobs:
            raise InputError("the fleet has nothing to tune; add calls with add()")
        options = TuneOptions(mode, trials, budget, timeout, seed, force, sampler, cold=cold)
        jobs = list(self._jobs.values())
        sends_bytecode = holds_bytecode(options) or any(holds_bytecode(job.packed) for job in jobs)
        job_scheduler = JobScheduler(jobs, options, _log.warning, time.monotonic())
        with connected(self._scheduler, device, Store(self._path), _log.warning, sends_bytecode) as pool:
            job_scheduler.run(pool, _log.info)
        if job_scheduler.failures:
            raise TuningError("\n".join(job_scheduler.failures))
        results: dict[DeviceKey, dict[str, Result | SizeRange]] = {}
        for outcome in job_scheduler.outcomes:
            results.setdefault(outcome.device, {})[outcome.identity.config_id] = outcome.result
        for (kind, name), size_range in job_scheduler.ranges.items():
            results.setdefault(kind, {})[name] = size_range
        return results
