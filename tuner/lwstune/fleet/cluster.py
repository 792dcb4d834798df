"""The devices of a Dask cluster's workers, as stations.

Each task is pinned to one worker, and the campaign decides who gets what: Dask knows nothing of devices, and would
leave a dead worker's task pending for ever.
"""

from __future__ import annotations

import pickle
import pkgutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import lwstune
from lwstune.errors import DeviceError, InputError, TuningError
from lwstune.fleet.targets import Job, Target
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result
from lwstune.tuning.tuner import ResultStore

try:
    import cloudpickle  # type: ignore[import-untyped]
    import dask.config
    import distributed
except ImportError:
    raise InputError("a fleet needs Dask; install lwstune's extra `fleet`") from None

from lwstune.fleet import node

_CONNECT_SECONDS = 5.0
_JOIN_SECONDS = 10.0  # for a first worker, or for a nanny to replace a dead one
_SILENT_SECONDS = 30.0
_SURVEY_SECONDS = 90.0
_POLL_SECONDS = 0.25
_LOOK_SECONDS = 0.5


@contextmanager
def connected(
    address: str, device: str | None, books: ResultStore, say: Callable[[str], None]
) -> Iterator[FleetRoster]:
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
    roster = FleetRoster(client, device, books, say)
    try:
        # A user's arrays travel inside the task on purpose: they must outlive the worker that gets them first.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TiB"}):
            roster.open(address)
            yield roster
    finally:
        roster.close()
        _close(client)


def _close(client: Any) -> None:
    with suppress(TimeoutError):
        client.close(timeout=_CONNECT_SECONDS)


def pack(job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{job.problem.identity.config_id} cannot be sent to a worker ({error}); "
            "the kernel's functions must not refer to OpenCL objects, files or locks"
        ) from None


class _Deferred:
    """Unpickling it makes the call. The scheduler then sees only bytes, and needs neither lwstune nor OpenCL."""

    def __init__(self, *call: Any) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return node.serve, self._call


@dataclass(eq=False)
class _Member:
    """A Dask worker, from when it is first seen until it leaves or falls silent."""

    client: Any
    address: str
    heartbeat: float = 0.0  # by the scheduler's clock
    heard_at: float = field(default_factory=time.monotonic)
    gone: bool = False
    stations: list[Target] | None = None  # None until it has been surveyed

    @property
    def alive(self) -> bool:
        return not self.gone and time.monotonic() - self.heard_at < _SILENT_SECONDS

    def call(self, *call: Any, waiting: Callable[[], None] = lambda: None) -> Any:
        """Runs a function of node there."""
        return pickle.loads(self.run(pickle.loads, pickle.dumps(_Deferred(*call)), waiting))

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


class _RemoteStation:
    def __init__(self, member: _Member, offer: node.Offer, books: ResultStore, turn: threading.Lock) -> None:
        self._member, self._books, self._turn = member, books, turn
        self._address, self.device, self.place = offer
        self.name = f"{self.device.name} at {member.address}"

    def tune(self, job: Job, effort: TuneOptions, stopping: Callable[[], bool]) -> Result:
        identity, token = job.problem.identity, uuid.uuid4().hex

        def pass_on_a_stop() -> None:
            if stopping():
                self._member.call(node.stop, token)

        with self._turn:
            history = self._books.history(self.device.key, identity)
        call = (node.tune, token, self._address, pack(job), effort, history)
        try:
            ending, record = self._member.call(*call, waiting=pass_on_a_stop)
        except DeviceError:
            raise
        except Exception as error:
            raise TuningError(f"cannot tune {identity.config_id}: the worker raised {error!r}; see its log") from error
        if record:
            with self._turn:
                self._books.save(record)
        if isinstance(ending, Result):
            return ending
        raise ending


class FleetRoster:
    """Follows the cluster from a thread of its own, so that a scheduler that hangs blocks nothing else."""

    def __init__(self, client: Any, device: str | None, books: ResultStore, say: Callable[[str], None]) -> None:
        self._client, self._device, self._books, self._say = client, device, books, say
        # SQLite's own waiting for a lock sleeps far longer than a transaction takes.
        self._turn = threading.Lock()
        self._members: dict[str, _Member] = {}
        self._changed_at = time.monotonic()
        self._closed = threading.Event()

    def open(self, address: str) -> None:
        """Waits until every worker has shown its devices."""
        threading.Thread(target=self._follow, daemon=True).start()
        while self._surveying() or (not self._members and self.expects_more()):
            time.sleep(0.02)
        if not self._members:
            raise DeviceError(f"the scheduler at {address} has no workers; start one with `dask worker {address}`")
        if not self.stations():
            raise DeviceError(f"no worker of the scheduler at {address} has a device to tune on")

    def close(self) -> None:
        self._closed.set()

    def stations(self) -> Sequence[Target]:
        return [station for member in self._members.values() if member.alive for station in member.stations or ()]

    def expects_more(self) -> bool:
        lately = time.monotonic() - self._changed_at < _JOIN_SECONDS
        return self._client.status == "running" and (lately or self._surveying())

    def _surveying(self) -> bool:
        return any(member.stations is None and member.alive for member in self._members.values())

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            except (OSError, RuntimeError, CancelledError):
                workers = {}
            self._update(workers if self._client.status == "running" else {})
            self._closed.wait(_LOOK_SECONDS)

    def _update(self, workers: dict[str, dict[str, Any]]) -> None:
        members = {}
        for address, info in workers.items():
            member = self._members.get(address)
            # A worker that has paused for lack of memory starts no task, so it counts as silent.
            heard = info["status"] == "running" and (not member or info["last_seen"] != member.heartbeat)
            if heard and not (member and member.alive):
                member = _Member(self._client, address)
                threading.Thread(target=self._enlist, args=(member,), daemon=True).start()
            if member:
                members[address] = member
                if heard:
                    member.heartbeat, member.heard_at = info["last_seen"], time.monotonic()
        for address, member in self._members.items():
            if members.get(address) is not member:
                member.gone = True
                if member.stations:
                    self._changed_at = time.monotonic()
        self._members = members

    def _enlist(self, member: _Member) -> None:
        offers: list[node.Offer] = []
        try:
            offers, faults = self._survey(member)
        except ImportError as error:
            faults = [f"{error}; install lwstune {lwstune.__version__} there, with its extra `fleet`"]
        except Exception as error:
            faults = [str(error)]
        for fault in faults if not self._closed.is_set() else ():
            self._say(f"{'Not using a device of' if offers else 'Not using'} the worker {member.address}: {fault}")
        member.stations = [_RemoteStation(member, offer, self._books, self._turn) for offer in offers]

    def _survey(self, member: _Member) -> tuple[list[node.Offer], list[str]]:
        limit = time.monotonic() + _SURVEY_SECONDS

        def give_up_in_time() -> None:
            if time.monotonic() > limit:
                raise DeviceError(f"it has not answered in {_SURVEY_SECONDS:.0f} s; see whether it is busy or stuck")

        # Asked with the standard library alone, which any version understands.
        theirs = member.run(pkgutil.resolve_name, "lwstune:__version__", give_up_in_time)
        if theirs != lwstune.__version__:
            raise DeviceError(f"it has lwstune {theirs}, and this is {lwstune.__version__}; install the same on both")
        if member.call(node.kernels_digest, waiting=give_up_in_time) != node.kernels_digest():
            raise DeviceError("its lwstune is another version, with other kernels; install the same on both")
        offers, faults = member.call(node.survey, self._device, waiting=give_up_in_time)
        return offers, faults
