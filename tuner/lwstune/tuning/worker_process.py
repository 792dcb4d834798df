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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

from lwstune.errors import DeviceError, KernelError
from lwstune.model.data import Bytes
from lwstune.model.launch import Variant
from lwstune.model.result import Status
from lwstune.opencl import shared_memory
from lwstune.opencl.devices import Address
from lwstune.worker import channel, watchdog
from lwstune.worker.messages import Question, TrialFailed

# Collecting garbage during the imports would take a tenth of their time.
_BOOT = "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; from lwstune.worker.main import main; main()"
_ENVIRONMENT = {
    "PYOPENCL_NO_CACHE": "1",  # a killed worker would leave a lock there
    "OPENBLAS_NUM_THREADS": "1",  # more would only compete with a CPU device
    "CUDA_DEVICE_MAX_CONNECTIONS": "1",  # enough for one queue, and the context is made in half the time
    "PYTHONWARNINGS": "ignore",
}
_LAYER_VARIABLES = ("LWSTUNE_LAYER", "LWSTUNE_RUN")
_LAYER_PATHS = {"OPENCL_LAYERS", "OCL_ICD_FILENAMES"}
_IDLE_SECONDS, _COMPILER_IDLE_SECONDS = 60.0, 3.0
_PIPE_BYTES = 2**20


class _Process:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        shared = shared_memory.descriptor()
        self.child = subprocess.Popen(
            [sys.executable, "-c", _BOOT, str(shared or -1), *_module_path()],
            pass_fds=() if shared is None else (shared,),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_environment(),
            # Ctrl-C is for the parent to handle.
            start_new_session=True,
        )
        requests, self._replies = cast(IO[bytes], self.child.stdin), cast(IO[bytes], self.child.stdout)
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(requests, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.stop = weakref.finalize(self, _kill, self.child, os.getpid(), requests, self._replies, self._log)
        self._requests = requests

    def send(self, method: str, *arguments: Any) -> None:
        # If the worker has died, `receive` says why.
        with suppress(OSError):
            channel.send(self._requests, (method, arguments))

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
        if watchdog.has_struck(code, log):
            return TrialFailed(Status.TIMEOUT, "it did not end in time", fatal=True)
        ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return TrialFailed(Status.CRASH, f"the process died ({ending})\n{log[-2000:]}".strip(), fatal=True)


def _environment() -> dict[str, str]:
    """A worker's environment. It lacks lwstune's layer, which would record the trials or apply winners to them."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_LAYER_VARIABLES)}
    for name in kept.keys() & _LAYER_PATHS:
        kept[name] = os.pathsep.join(path for path in kept[name].split(os.pathsep) if "lwstune_layer" not in path)
    return {name: value for name, value in kept.items() if value or name not in _LAYER_PATHS} | _ENVIRONMENT


def _module_path() -> list[str]:
    """A worker's `sys.path`. The script's folder goes last, so that it hides no library, unless it holds lwstune."""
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

    def __init__(self, address: Address, builds_only: bool = False) -> None:
        self._address, self._builds_only = address, builds_only
        self._process: _Process | None = None
        self._spawned: _Process | None = None  # it has not been told to open the device
        self._ready = self._builds_ahead = False
        self.has_worked = False  # it has had a problem's data since it started
        self.was_warmed_up = False
        self._lock = threading.RLock()
        self._idle: threading.Timer | None = None
        self.verify: Callable[[int, Bytes, Bytes], bool] | None = None  # answers the worker's questions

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

    def spawn(self) -> None:
        """Lets Python load, before it is known whether `start` may open the device."""
        with self._unless_busy() as is_free:
            if is_free and not self.running:
                self._spawned = self._spawned or _Process()

    def start(self) -> None:
        """Starts the worker without waiting, so that the caller can work while the driver loads."""
        with self._unless_busy() as is_free:
            if is_free:
                self._started()

    def build_ahead(self, variants: list[Variant]) -> None:
        """Begins a build without waiting. What goes wrong is left for a later build of the same variants to report."""
        with self._unless_busy() as is_free:
            if is_free and not self._builds_ahead:
                with self._in_step():
                    self._started().send("build", variants)
                    self._builds_ahead = True

    def require_health(self) -> None:
        """Raises DeviceError unless the worker has built and launched a kernel."""
        with self._lock:
            process = self._started()
            if not self._ready:
                try:
                    with self._in_step():
                        _raised(self._reply(process))
                except (TrialFailed, DeviceError, KernelError) as failure:
                    raise DeviceError(
                        f"{self._address.key.name} cannot run a simple kernel: {getattr(failure, 'message', failure)}\n"
                        "Mend its driver or choose another device. PoCL needs `ld` and the libc and libgcc "
                        "development files, which come with a C compiler."
                    ) from None
                self._ready = True
            if self._builds_ahead:
                with self._in_step():
                    self._builds_ahead = False
                    self._reply(process)
                self.require_health()  # since the build may have killed it

    @contextmanager
    def reserved(self) -> Iterator[None]:
        with self._lock:
            if self._process and self._ready and self._process.child.poll() is not None:
                self.stop()
            try:
                yield
            finally:
                self._stop_later()

    def call(self, method: str, *arguments: Any, meanwhile: Callable[[], object] | None = None) -> Any:
        """Runs a method of worker.Service, and raises what that raises."""
        return _raised(self.calls(method, [arguments], meanwhile)[0])

    def calls(
        self, method: str, argument_lists: Sequence[tuple[Any, ...]], meanwhile: Callable[[], object] | None = None
    ) -> list[Any]:
        """Sends all calls, and then waits for the answers. A failure is one of those, the last if it is fatal."""
        with self.posted(method, argument_lists) as answers:
            if meanwhile:
                meanwhile()
            return answers()

    @contextmanager
    def posted(self, method: str, argument_lists: Sequence[tuple[Any, ...]]) -> Iterator[Callable[[], list[Any]]]:
        """Makes the calls of `calls`, and gives the function that the block must call to wait for the answers."""
        self.require_health()
        process = self._started()
        with self._in_step():
            for arguments in argument_lists:
                process.send(method, *arguments)
            yield lambda: [self._reply(process) for _ in argument_lists if self.running]

    def lacking(self, variants: list[Variant]) -> list[Variant]:
        """Those that it has not built. This does not wait for one that is starting."""
        answer = self.calls("lacking", [(variants,)])[0] if self._ready else None
        return answer if isinstance(answer, list) else variants

    def interrupt(self) -> None:
        """Kills the process from any thread. A call that is waiting for it fails, as after a crash."""
        if process := self._process:
            process.child.kill()

    def stop(self) -> None:
        with self._lock:
            if process := self._process or self._spawned:
                process.stop()
            self._process = self._spawned = None
            self._ready = self._builds_ahead = self.has_worked = self.was_warmed_up = False

    @contextmanager
    def _unless_busy(self) -> Iterator[bool]:
        """Reserves the worker for a block, or gives False if another thread has it."""
        if not self._lock.acquire(blocking=False):
            yield False
            return
        try:
            with self.reserved():
                yield True
        finally:
            self._lock.release()

    def _stop_later(self) -> None:
        """Has the worker stop once it is idle, since its context holds hundreds of megabytes of a GPU's memory."""
        if self._idle:
            self._idle.cancel()
        if self._process or self._spawned:
            seconds = _COMPILER_IDLE_SECONDS if self._builds_only and not self._builds_ahead else _IDLE_SECONDS
            self._idle = threading.Timer(seconds, self._stop_if_idle)
            self._idle.daemon = True
            self._idle.start()

    def _stop_if_idle(self) -> None:
        with self._lock:
            if self._idle is threading.current_thread():
                self.stop()
                shared_memory.release_spare()

    def _started(self) -> _Process:
        if self._process is None:
            self._process, self._spawned = self._spawned or _Process(), None
            self._process.send("start", self._address, self._builds_only)
        return self._process

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # After Ctrl-C the worker may be stuck in a kernel, and its answer would be out of step.
            self.stop()
            raise

    def _reply(self, process: _Process) -> Any:
        while isinstance(reply := process.receive(), Question):
            process.send("answer", bool(self.verify and self.verify(*reply)))
        if isinstance(reply, TrialFailed) and reply.fatal:
            self.stop()
        return reply


def _raised(reply: Any) -> Any:
    if isinstance(reply, Exception):
        raise reply
    return reply


@cache
def _shared(address: Address, _number: int, _owner: int) -> Worker:
    return Worker(address)
