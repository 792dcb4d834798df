"""A target is a device that can be handed a problem, here or on another machine."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import pyopencl as cl

from lwstune.fleet.job import Job
from lwstune.model.device import Device
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result, Trial
from lwstune.model.size_range import SizeRange
from lwstune.opencl.devices import hardware_id
from lwstune.tuning.tuner import ResultStore, Tuner


class Stopped(Exception):
    """A search was asked to stop. Its finished trials are saved."""


class DeviceLocation(NamedTuple):
    """Where a device sits."""

    machine: str
    hardware: str
    on_host: bool  # it uses the host's cores or memory, as tuning any other device does too

    @classmethod
    def of(cls, device: cl.Device) -> DeviceLocation:
        machine, on_host = socket.gethostname(), bool(device.type & cl.device_type.CPU)
        # Boards from one image share a host name, and containers on one machine do not.
        with suppress(OSError):
            machine = Path("/proc/sys/kernel/random/boot_id").read_text()
        with suppress(cl.Error):
            on_host |= bool(device.host_unified_memory)
        return cls(machine, hardware_id(device), on_host)

    def disturbs(self, other: DeviceLocation) -> bool:
        return self.machine == other.machine and (self.on_host or other.on_host or self.hardware == other.hardware)


class Target(Protocol):
    name: str
    device: Device
    place: DeviceLocation

    def tune(self, job: Job, options: TuneOptions, stopping: Callable[[], bool]) -> Result | SizeRange:
        """Stores what it finds. DeviceError means that the target is lost, and not that the problem is at fault."""


class TargetPool(Protocol):
    """The targets of a run, which may come and go."""

    def targets(self) -> Sequence[Target]: ...

    def expects_more(self) -> bool:
        """Whether a lost target may yet be replaced."""


class LocalTarget:
    def __init__(self, device: cl.Device, store: ResultStore) -> None:
        self._tuner = Tuner(device, store)
        self.device, self.place = self._tuner.device, DeviceLocation.of(device)
        self.name = self.device.name

    def tune(self, job: Job, options: TuneOptions, stopping: Callable[[], bool]) -> Result:
        def watch(_: Trial) -> None:
            if stopping():
                raise Stopped

        return self._tuner.tune(job.problem, options, job.checks, watch)


class FixedPool:
    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets

    def targets(self) -> Sequence[Target]:
        return self._targets

    def expects_more(self) -> bool:
        return False
