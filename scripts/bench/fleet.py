"""Measures what a fleet adds to each problem, with a Dask scheduler and one worker on the loopback interface.

    python scripts/bench/fleet.py [--problems N] [--trials N] [--device NAME]

The added time is the run's wall time, less the worker's searching and the database's reading and writing, which a
local run pays for too.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from statistics import median

import distributed
import psutil

from lwstune.fleet.cluster import connected
from lwstune.fleet.job import Job
from lwstune.fleet.scheduler import JobScheduler
from lwstune.model.options import TuneOptions
from lwstune.operators.catalog import parse
from lwstune.store.store import Store

ROUNDS = 5


class TimedStore(Store):
    seconds = 0.0

    def history(self, *arguments):
        return self._timed(super().history, *arguments)

    def save(self, record):
        self._timed(super().save, record)

    def _timed(self, method, *arguments):
        start = time.perf_counter()
        answer = method(*arguments)
        self.seconds += time.perf_counter() - start
        return answer


def time_searches(dask_worker):
    """Runs on the worker."""
    from lwstune.tuning.tuner import Tuner

    untimed, dask_worker.search_seconds = Tuner.tune, 0.0

    def tune(*arguments):
        start = time.perf_counter()
        result = untimed(*arguments)
        dask_worker.search_seconds += time.perf_counter() - start
        return result

    Tuner.tune = tune


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--device", default="0")
    options = parser.parse_args()
    jobs = [Job(parse(f"copy_f32_{256 + 16 * number}_64")) for number in range(options.problems)]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.SubprocessCluster(
            n_workers=1, threads_per_worker=1, silence_logs=logging.ERROR, **loopback
        ) as dask,
        distributed.Client(dask) as client,
        connected(dask.scheduler_address, options.device, store := TimedStore(Path(folder) / "a.db"), print) as pool,
    ):
        client.run(time_searches)

        def clocks():
            return {
                "wall": time.perf_counter(),
                "searching": sum(client.run(lambda dask_worker: dask_worker.search_seconds).values()),
                "database": store.seconds,
                "client's processor": time.process_time(),
                "scheduler's processor": client.run_on_scheduler(lambda: sum(psutil.Process().cpu_times()[:2])),
            }

        rounds = []
        # The first round pays for the builds, and is left out.
        for _ in range(1 + ROUNDS):
            before = clocks()
            job_scheduler = JobScheduler(jobs, TuneOptions(trials=options.trials, force=True), print, time.monotonic())
            job_scheduler.run(pool, lambda _: None)
            assert len(job_scheduler.outcomes) == len(jobs), job_scheduler.failures
            spent = {name: (now - before[name]) / len(jobs) * 1e3 for name, now in clocks().items()}
            rounds.append({**spent, "added": spent["wall"] - spent["searching"] - spent["database"]})
        print(f"{pool.targets()[0].device.name}: ms for each problem, median (least to most) of {ROUNDS} rounds")
    for name in rounds[0]:
        figures = [spent[name] for spent in rounds[1:]]
        print(f"{name:>22} {median(figures):7.1f} ({min(figures):.1f} to {max(figures):.1f})")


if __name__ == "__main__":
    main()
