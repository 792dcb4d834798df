"""What runs on a Dask worker. It has no database: a task is given the history, and sends its record back."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import distributed
import pyopencl as cl

from lwstune.compiler.sources import read_source
from lwstune.errors import DeviceError, Error, TuningError
from lwstune.fleet.device_choice import candidates, working
from lwstune.fleet.job import Job
from lwstune.fleet.packing import unpack
from lwstune.fleet.targets import DeviceLocation, LocalTarget, Stopped
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.options import TuneOptions
from lwstune.model.record import History, Record
from lwstune.model.result import Result
from lwstune.model.size_range import SizeRange
from lwstune.model.source import digest_of
from lwstune.opencl.devices import Address, address_of, device_at
from lwstune.resources import KERNELS
from lwstune.runtime.runtime import Runtime
from lwstune.store.store import Store

_RANGE_OPTIONS = ("mode", "trials", "budget", "timeout", "seed", "force", "sampler", "cold")
_Found = TypeVar("_Found")

_stopping: set[str] = set()


class NodeDevice(NamedTuple):
    """A working device of a worker's."""

    address: Address
    device: Device
    place: DeviceLocation


class _RecordBuffer:
    """Stands in for the store, and gathers a search's records into one."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.record: Record | None = None

    def history(self, device: DeviceKey, identity: Identity) -> History:
        return self._history

    def save(self, record: Record) -> None:
        if first := self.record:
            record = replace(record, trials=first.trials + record.trials, restart=first.restart)
        self.record = record


def serve(function: Callable[..., Any], *arguments: Any) -> bytes:
    # A worker with one thread can then keep several devices busy, and be told to stop.
    distributed.secede()  # type: ignore[no-untyped-call]
    return pickle.dumps(function(*arguments))


def kernels_digest() -> str:
    """Tells apart two checkouts of one version, whose results would be filed under each other's source."""
    return digest_of(*map(read_source, sorted([*KERNELS.glob("*.cl"), *KERNELS.glob("*.h")])))


def survey(name: str | None) -> tuple[list[NodeDevice], list[str]]:
    """The working devices that `name` allows, and the faults of the others."""
    try:
        devices, faults = working(candidates(name))
    except DeviceError as error:
        return [], [str(error)]
    return [NodeDevice(address_of(device), Device.of(device), DeviceLocation.of(device)) for device in devices], faults


@cache
def _context(address: Address) -> cl.Context:
    """Kept, since Intel's runtime drops a context that only its queue refers to."""
    return cl.Context([device_at(address)])


@cache
def _queue(address: Address) -> cl.CommandQueue:
    return cl.CommandQueue(_context(address))


def stop(token: str) -> None:
    _stopping.add(token)


def tune(
    token: str, address: Address, packed: bytes, checks: str, options: TuneOptions, history: History
) -> tuple[Result | Exception, Record | None]:
    buffer = _RecordBuffer(history)

    def run(folder: Path, stopping: Callable[[], bool]) -> Result:
        job = Job(unpack(packed, folder, partial(_queue, address)), checks)
        return LocalTarget(device_at(address), buffer).tune(job, options, stopping)

    return _ending(token, run), buffer.record


def tune_range(
    token: str, address: Address, packed: bytes, options: TuneOptions, known: Sequence[SizeRange]
) -> tuple[SizeRange | Exception, bytes]:
    """Also gives a database with all that it has measured. `known` are the ranges that may spare it the work."""
    database = b""

    def run(folder: Path, stopping: Callable[[], bool]) -> SizeRange:
        nonlocal database
        (kernel, low, high, make_args), own = unpack(packed, folder, partial(_queue, address))
        queue, path = _queue(address), folder / "results.db"
        for each in reversed(known):
            Store(path).save_range(Device.of(queue.device), each)

        def make_unless_stopped(size: Any) -> Any:
            if stopping():
                raise Stopped
            return make_args(size)

        chosen = {name: getattr(options, name) for name in _RANGE_OPTIONS}
        found = Runtime(queue, path).tune_range(kernel, low, high, make_unless_stopped, **own, **chosen)
        database = b"" if found in known else path.read_bytes()
        return found

    return _ending(token, run), database


def _ending(token: str, run: Callable[[Path, Callable[[], bool]], _Found]) -> _Found | Exception:
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        with tempfile.TemporaryDirectory() as folder:
            # Dask cancels the task of a client that has gone, but cannot end its thread.
            return run(Path(folder), lambda: token in _stopping or task.state == "cancelled")
    except (Error, Stopped) as error:
        return error
    except ImportError as error:
        return TuningError(f"the kernel's functions need a module that the worker lacks ({error}); install it there")
