"""Which of this machine's devices to tune on, and whether they work."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterable

import pyopencl as cl

from lwstune.errors import DeviceError
from lwstune.model.device import Device
from lwstune.opencl.devices import Address, all_devices
from lwstune.tuning.worker_process import Worker

Found = dict[Address, cl.Device]
ALL = "all"


def candidates(name: str | None) -> Found:
    """The devices that `name`, or else PYOPENCL_CTX, allows. Nothing has been launched on them."""
    found = all_devices()
    if not found:
        raise DeviceError(f"no OpenCL device was found; install your device's driver, or {_cpu_driver()}")
    listed = "; ".join(f"{index}: {address.key.name}" for index, address in enumerate(found))
    if name is None:
        if not (wanted := os.environ.get("PYOPENCL_CTX")):
            return found
        try:
            chosen = cl.choose_devices(interactive=False)
        except (cl.Error, RuntimeError) as error:
            raise DeviceError(f"PYOPENCL_CTX={wanted} names no device ({error}); the devices are {listed}") from None
        return {address: device for address, device in found.items() if device in chosen}
    if (word := name.casefold()) == ALL:
        return found
    for matches in (
        lambda index, _: word == str(index),
        lambda _, device: word in (device.name.casefold(), device.kind),
        lambda _, device: word in f"{device.name}\n{device.key.platform}".casefold(),
    ):
        if matching := {a: each for n, (a, each) in enumerate(found.items()) if matches(n, Device.of(each))}:
            return matching
    raise DeviceError(f"no device matches {name!r}; give part of a name, or an index: {listed}")


def _cpu_driver() -> str:
    """The extra `cpu` installs nothing except on x86-64 Linux."""
    if sys.platform == "linux" and platform.machine() == "x86_64":
        return "lwstune's extra `cpu` for a CPU driver"
    if sys.platform == "win32":
        return "Intel's CPU Runtime for OpenCL Applications"
    return "the CPU driver PoCL, which is `pocl` on conda-forge and `pocl-opencl-icd` in Debian and Ubuntu"


def gpus_first(found: Found) -> Found:
    return dict(sorted(found.items(), key=lambda item: Device.of(item[1]).kind != "gpu"))


def working(found: Found, *, only_first: bool = False) -> tuple[list[cl.Device], list[str]]:
    """The devices that can run a kernel, and what is wrong with those that were tried in vain."""
    devices: list[cl.Device] = []
    faults: dict[Address, str] = {}
    for batch in [[address] for address in found] if only_first else [list(found)]:
        faults |= faults_of(batch)
        if devices := [found[address] for address in batch if address not in faults]:
            return devices, list(faults.values())
    raise DeviceError("\n".join(faults.values()))


def faults_of(addresses: Iterable[Address]) -> dict[Address, str]:
    workers = {address: Worker.shared(address) for address in addresses}
    for worker in workers.values():
        worker.start()
    faults = {}
    for address, worker in workers.items():
        try:
            worker.require_health()
        except DeviceError as error:
            faults[address] = str(error)
    return faults
