"""Starts, calls and stops worker processes.

A worker is a plain subprocess: forking after OpenCL use hangs, and multiprocessing would rerun the user's script.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from lwstune.errors import DeviceError, KernelError
from lwstune.measure.messages import TrialFailed
from lwstune.model.result import Status
from lwstune.opencl.devices import Address

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from lwstune.measure.worker import main; main()"
# A killed worker would leave a lock in pyopencl's cache, and BLAS threads would only compete with a CPU device.
_ENVIRONMENT = {"PYOPENCL_NO_CACHE": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
_WATCHDOG_MARK = "Timeout ("  # how faulthandler begins its report
_IDLE_SECONDS = 60.0
_PIPE_BYTES = 2**20


class _Process:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-c", _BOOT, *_module_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **_ENVIRONMENT},
            # Ctrl-C is for the parent to handle.
            start_new_session=True,
        )
        self._requests, self._replies = cast(IO[bytes], self.child.stdin), cast(IO[bytes], self.child.stdout)
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(self._requests, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.stop = weakref.finalize(self, _kill, self.child, os.getpid(), self._requests, self._replies, self._log)

    def send(self, method: str, *arguments: Any) -> None:
        # If the worker has died, `receive` says why.
        with suppress(OSError):
            pickle.dump((method, arguments), self._requests, protocol=5)
            self._requests.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            return self._cause_of_death()

    def _cause_of_death(self) -> TrialFailed:
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(5)
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 16_384, 0))
        log = self._log.read().decode(errors="replace").strip()
        code = self.child.returncode or 0
        if code == 1 and _WATCHDOG_MARK in log:
            return TrialFailed(Status.TIMEOUT, "it did not end in time", fatal=True)
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return TrialFailed(Status.CRASH, f"the process died ({ending})\n{log[-2000:]}".strip(), fatal=True)


def _module_path() -> list[str]:
    """The script's folder goes last, so that its files stand in for no library, unless lwstune itself is there."""
    first, *rest = (Path(entry).absolute() for entry in sys.path)
    return list(map(str, [first, *rest] if first == Path(__file__).parents[2] else [*rest, first]))


def _kill(child: subprocess.Popen[bytes], owner: int, *files: IO[bytes]) -> None:
    if os.getpid() == owner:
        child.kill()
        child.wait()
        for file in files:
            with suppress(OSError):
                file.close()


class Worker:
    """One device's worker. It is started on demand, again after a failure, and stopped when idle."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._process: _Process | None = None
        self._ready = False
        self._lock = threading.RLock()
        self._idle: threading.Timer | None = None

    @staticmethod
    def shared(address: Address) -> Worker:
        """The worker that all of this process's tuning on a device uses, so that its start and builds are paid once."""
        return _shared(address, 0, os.getpid())

    def colleagues(self, count: int) -> list[Worker]:
        """Further shared workers on this device."""
        return [_shared(self._address, number, os.getpid()) for number in range(1, count + 1)]

    @property
    def running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        """Returns at once, so that the caller can work while the driver loads."""
        if self._lock.acquire(blocking=False):
            try:
                with self.reserved():
                    self._started()
            finally:
                self._lock.release()

    def require_health(self) -> None:
        """Raises DeviceError unless the worker has built and launched a kernel."""
        with self._lock:
            process = self._started()
            if not self._ready:
                try:
                    self._reply(process)
                except (TrialFailed, DeviceError, KernelError) as failure:
                    self.stop()
                    raise DeviceError(
                        f"{self._address.key.name} cannot run a simple kernel: {getattr(failure, 'message', failure)}\n"
                        "Mend its driver or choose another device. PoCL needs `ld` and the libc and libgcc "
                        "development files, which come with a C compiler."
                    ) from None
                self._ready = True

    @contextmanager
    def reserved(self) -> Iterator[None]:
        with self._lock:
            if self._idle:
                self._idle.cancel()
            if self._process and self._ready and self._process.child.poll() is not None:
                self.stop()
            try:
                yield
            finally:
                # An idle context holds hundreds of megabytes of a GPU's memory.
                self._idle = threading.Timer(_IDLE_SECONDS, self._stop_if_idle)
                self._idle.daemon = True
                self._idle.start()

    def call(self, method: str, *arguments: Any) -> Any:
        """Runs a method of worker.Service, and raises what that raises."""
        self.require_health()
        return self._reply(self._started(), method, *arguments)

    def stop(self) -> None:
        with self._lock:
            if self._process:
                self._process.stop()
            self._process, self._ready = None, False

    def _stop_if_idle(self) -> None:
        with self._lock:
            if self._idle is threading.current_thread():
                self.stop()

    def _started(self) -> _Process:
        if self._process is None:
            self._process = _Process()
            self._process.send("start", self._address)
        return self._process

    def _reply(self, process: _Process, *request: Any) -> Any:
        try:
            if request:
                process.send(*request)
            reply = process.receive()
        except BaseException:
            # After Ctrl-C the worker may be stuck in a kernel, and its answer would be out of step.
            self.stop()
            raise
        if isinstance(reply, TrialFailed) and reply.fatal:
            self.stop()
        if isinstance(reply, Exception):
            raise reply
        return reply


@cache
def _shared(address: Address, _number: int, _owner: int) -> Worker:
    return Worker(address)
