"""Stock `dask scheduler` and `dask worker` processes on the loopback interface."""

import json
import os
import subprocess
import sys
import time

import distributed


def wait_until(condition, seconds=120):
    limit = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < limit, "the wait is over"
        time.sleep(0.02)
    return value


class Cluster:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        self.client = None

    def __enter__(self):
        announcement = self._folder / "scheduler.json"
        # The scheduler must get by without lwstune.
        (self._folder / "lwstune.py").write_text("raise ImportError('not on the scheduler')")
        options = ["--port", "0", "--scheduler-file", announcement]
        self.scheduler = self._start("scheduler", options, {"PYTHONPATH": str(self._folder)})
        wait_until(lambda: announcement.exists() and announcement.read_text().rstrip().endswith("}"))
        self.address = json.loads(announcement.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def add_workers(self, *environments):
        """Each new worker's address and process."""
        options = [self.address, "--no-nanny", "--nthreads", "1", "--name"]
        first = len(self._processes)
        started = {
            f"worker{number}": self._start("worker", [*options, f"worker{number}"], environment)
            for number, environment in enumerate(environments, first)
        }

        def addresses():
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
            return {info["name"]: address for address, info in workers.items() if info["status"] == "running"}

        wait_until(lambda: started.keys() <= addresses().keys())
        return {addresses()[name]: process for name, process in started.items()}

    def remove(self, workers):
        for process in workers.values():
            process.kill()
        wait_until(lambda: workers.keys().isdisjoint(self.client.nthreads()))

    def _start(self, command, options, environment):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        home = self._folder / f"process{len(self._processes)}"
        home.mkdir()
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", command, *loopback, *map(str, options)],
                cwd=home,
                env={**os.environ, **environment},
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process
