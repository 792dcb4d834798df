"""The devices of a Dask cluster's workers, as targets.

Each task is pinned to one worker, and the job scheduler decides who gets what: Dask knows nothing of devices, and would
leave a dead worker's task pending for ever.
"""

from __future__ import annotations

import pickle
import pkgutil
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lwstune
from lwstune.errors import DeviceError, InputError, TuningError
from lwstune.fleet.job import Job
from lwstune.fleet.targets import Target
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result
from lwstune.model.size_range import SizeRange
from lwstune.store.merge import merge
from lwstune.store.store import Store
from lwstune.store.winners import Winners

try:
    import cloudpickle  # type: ignore[import-untyped]
    import dask.config
    import distributed
except ImportError:
    raise InputError("a fleet needs Dask; install lwstune's extra `fleet`") from None

from lwstune.fleet import node_tasks
from lwstune.fleet.packing import pack

_CONNECT_SECONDS = 5.0
_JOIN_SECONDS = 10.0  # for a first worker, or for a nanny to replace a dead one
_SILENT_SECONDS = 30.0
_SURVEY_SECONDS = 90.0
_POLL_SECONDS = 0.25
_LOOK_SECONDS = 0.5


@contextmanager
def connected(
    address: str, device: str | None, store: Store, say: Callable[[str], None], sends_bytecode: bool = False
) -> Iterator[FleetPool]:
    """The workers' devices that match `device`. `say` is told of those that cannot take part."""
    # Given no address, Dask would start a cluster of its own.
    if not (isinstance(address, str) and address.strip()):
        raise InputError(f"the scheduler's address is {address!r}; give one such as tcp://127.0.0.1:8786")
    # Made in two steps, since a client that failed to connect must be closed too, or it stalls Python's exit.
    client: Any = distributed.Client.__new__(distributed.Client)
    try:
        client.__init__(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        _close(client)
        raise DeviceError(
            f"cannot reach a Dask scheduler at {address} ({error.__cause__ or error}); "
            "start one with `dask scheduler`, and check the address and Dask's TLS settings"
        ) from None
    pool = FleetPool(client, device, store, say, sends_bytecode)
    try:
        # A user's arrays travel inside the task on purpose: they must outlive the worker that gets them first.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TiB"}):
            pool.open(address)
            yield pool
    finally:
        pool.close()
        _close(client)


def _close(client: Any) -> None:
    with suppress(TimeoutError):
        client.close(timeout=_CONNECT_SECONDS)


def _python_version(hexversion: int) -> str:
    return f"{hexversion >> 24}.{hexversion >> 16 & 0xFF}"


class _Deferred:
    """Unpickling it makes the call. The scheduler then sees only bytes, and needs neither lwstune nor OpenCL."""

    def __init__(self, *call: Any) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return node_tasks.serve, self._call


@dataclass(eq=False)
class _Node:
    """A Dask worker, from when it is first seen until it leaves or falls silent."""

    client: Any
    address: str
    heartbeat: float = 0.0  # by the scheduler's clock
    heard_at: float = field(default_factory=time.monotonic)
    gone: bool = False
    targets: list[Target] | None = None  # None until it has been surveyed

    @property
    def alive(self) -> bool:
        return not self.gone and time.monotonic() - self.heard_at < _SILENT_SECONDS

    def call(self, *call: Any, waiting: Callable[[], None] = lambda: None) -> Any:
        """Runs a function of node_tasks there."""
        return pickle.loads(self.run(pickle.loads, cloudpickle.dumps(_Deferred(*call)), waiting))

    def run(self, function: Callable[[Any], Any], argument: Any, waiting: Callable[[], None]) -> Any:
        if self.client.status != "running":
            raise DeviceError("the connection to the scheduler has ended")
        future = self.client.submit(function, argument, key=f"lwstune-{uuid.uuid4().hex}", workers=[self.address])
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(_POLL_SECONDS):
                if not self.alive:
                    raise DeviceError("the worker has left" if self.gone else "the worker or the scheduler is silent")
                waiting()
            return future.result(timeout=_SILENT_SECONDS)
        except CancelledError:
            raise DeviceError("the scheduler has dropped the task, or has ended") from None
        except (distributed.KilledWorker, TimeoutError):
            raise DeviceError("the worker has died") from None
        finally:
            future.release()


class _RemoteTarget:
    def __init__(self, node: _Node, device: node_tasks.NodeDevice, store: Store, store_lock: threading.Lock) -> None:
        self._node, self._store, self._store_lock = node, store, store_lock
        self._address, self.device, self.place = device
        self.name = f"{self.device.name} at {node.address}"

    def tune(self, job: Job, options: TuneOptions, stopping: Callable[[], bool]) -> Result | SizeRange:
        identity, key = job.problem.identity, self.device.key
        with self._store_lock:
            if job.is_range:
                known = Winners(self._store.path, key).ranges(identity.family, identity.digest)
                call: tuple[Any, ...] = (node_tasks.tune_range, job.packed, options, known)
            else:
                history = self._store.history(key, identity)
                call = (node_tasks.tune, job.packed or pack(job.problem), job.checks, options, history)
        ending, measured = self._call(identity.config_id, stopping, *call)
        with self._store_lock:
            if measured and job.is_range:
                with tempfile.TemporaryDirectory() as folder:
                    (path := Path(folder, "node.db")).write_bytes(measured)
                    merge(self._store.path, [path])
            elif measured:
                self._store.save(measured)
        if isinstance(ending, Result | SizeRange):
            return ending
        raise ending

    def _call(self, name: str, stopping: Callable[[], bool], task: Callable[..., Any], *arguments: Any) -> Any:
        token = uuid.uuid4().hex

        def pass_on_a_stop() -> None:
            if stopping():
                self._node.call(node_tasks.stop, token)

        try:
            return self._node.call(task, token, self._address, *arguments, waiting=pass_on_a_stop)
        except DeviceError:
            raise
        except Exception as error:
            raise TuningError(f"cannot tune {name}: the worker raised {error!r}; see its log") from error


class FleetPool:
    """Follows the cluster from a thread of its own, so that a scheduler that hangs blocks nothing else."""

    def __init__(
        self, client: Any, device: str | None, store: Store, say: Callable[[str], None], sends_bytecode: bool
    ) -> None:
        self._sends_bytecode = sends_bytecode
        self._client, self._device, self._store, self._say = client, device, store, say
        # SQLite's own waiting for a lock sleeps far longer than a transaction takes.
        self._store_lock = threading.Lock()
        self._nodes: dict[str, _Node] = {}
        self._changed_at = time.monotonic()
        self._closed = threading.Event()

    def open(self, address: str) -> None:
        """Waits until every worker has shown its devices."""
        threading.Thread(target=self._follow, daemon=True).start()
        while self._surveying() or (not self._nodes and self.expects_more()):
            time.sleep(0.02)
        if not self._nodes:
            raise DeviceError(f"the scheduler at {address} has no workers; start one with `dask worker {address}`")
        if not self.targets():
            raise DeviceError(f"no worker of the scheduler at {address} has a device to tune on")

    def close(self) -> None:
        self._closed.set()

    def targets(self) -> Sequence[Target]:
        return [target for node in self._nodes.values() if node.alive for target in node.targets or ()]

    def expects_more(self) -> bool:
        lately = time.monotonic() - self._changed_at < _JOIN_SECONDS
        return self._client.status == "running" and (lately or self._surveying())

    def _surveying(self) -> bool:
        return any(node.targets is None and node.alive for node in self._nodes.values())

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            except (OSError, RuntimeError, CancelledError):
                workers = {}
            self._update(workers if self._client.status == "running" else {})
            self._closed.wait(_LOOK_SECONDS)

    def _update(self, workers: dict[str, dict[str, Any]]) -> None:
        nodes = {}
        for address, info in workers.items():
            node = self._nodes.get(address)
            # A worker that has paused for lack of memory starts no task, so it counts as silent.
            heard = info["status"] == "running" and (not node or info["last_seen"] != node.heartbeat)
            if heard and not (node and node.alive):
                node = _Node(self._client, address)
                threading.Thread(target=self._add_targets, args=(node,), daemon=True).start()
            if node:
                nodes[address] = node
                if heard:
                    node.heartbeat, node.heard_at = info["last_seen"], time.monotonic()
        for address, node in self._nodes.items():
            if nodes.get(address) is not node:
                node.gone = True
                if node.targets:
                    self._changed_at = time.monotonic()
        self._nodes = nodes

    def _add_targets(self, node: _Node) -> None:
        devices: list[node_tasks.NodeDevice] = []
        try:
            devices, faults = self._survey(node)
        except ImportError as error:
            faults = [f"{error}; install lwstune {lwstune.__version__} there, with its extra `fleet`"]
        except Exception as error:
            faults = [str(error)]
        for fault in faults if not self._closed.is_set() else ():
            self._say(f"{'Not using a device of' if devices else 'Not using'} the worker {node.address}: {fault}")
        node.targets = [_RemoteTarget(node, device, self._store, self._store_lock) for device in devices]

    def _survey(self, node: _Node) -> tuple[list[node_tasks.NodeDevice], list[str]]:
        limit = time.monotonic() + _SURVEY_SECONDS

        def give_up_in_time() -> None:
            if time.monotonic() > limit:
                raise DeviceError(f"it has not answered in {_SURVEY_SECONDS:.0f} s; see whether it is busy or stuck")

        # Asked with the standard library alone, which any version understands.
        theirs = node.run(pkgutil.resolve_name, "lwstune:__version__", give_up_in_time)
        if theirs != lwstune.__version__:
            raise DeviceError(f"it has lwstune {theirs}, and this is {lwstune.__version__}; install the same on both")
        python = _python_version(node.run(pkgutil.resolve_name, "sys:hexversion", give_up_in_time))
        if self._sends_bytecode and python != (ours := _python_version(sys.hexversion)):
            raise DeviceError(
                f"it runs Python {python}, which cannot run the kernel's functions from this Python {ours}; "
                "use the same version on both, or move the functions to a module that both have"
            )
        if node.call(node_tasks.kernels_digest, waiting=give_up_in_time) != node_tasks.kernels_digest():
            raise DeviceError("its lwstune is another version, with other kernels; install the same on both")
        devices, faults = node.call(node_tasks.survey, self._device, waiting=give_up_in_time)
        return devices, faults
