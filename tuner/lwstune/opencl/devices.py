"""Lists devices and names them in a way that another process can follow."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import pyopencl as cl

from lwstune.errors import DeviceError
from lwstune.model.device import Device, DeviceKey


class Address(NamedTuple):
    """`ordinal` tells identical devices apart."""

    key: DeviceKey
    ordinal: int = 0


def all_devices() -> dict[Address, cl.Device]:
    found: dict[Address, cl.Device] = {}
    platforms = []
    # Having no platform, or no device on one, is an error to OpenCL.
    with suppress(cl.Error):
        platforms = cl.get_platforms()
    for platform in platforms:
        with suppress(cl.Error):
            for device in platform.get_devices():
                key = Device.of(device).key
                found[Address(key, sum(address.key == key for address in found))] = device
    return found


def address_of(device: cl.Device) -> Address:
    # A sub-device is not listed, and stands for its parent.
    return next(
        (address for address, other in all_devices().items() if other == device), Address(Device.of(device).key)
    )


def device_at(address: Address) -> cl.Device:
    device = all_devices().get(address)
    if device is None:
        raise DeviceError(f"a new process cannot see {address.key.name}; check OCL_ICD_VENDORS and the driver")
    return device


def hardware_id(device: cl.Device) -> str:
    """Equal for devices that would disturb one another's timings."""
    if Device.of(device).kind == "cpu":
        return "cpu"
    # Where the driver tells it, the slot: it stays the same when CUDA_VISIBLE_DEVICES renumbers the cards.
    if "cl_nv_device_attribute_query" in device.extensions:
        with suppress(cl.Error):
            return f"pci {device.pci_bus_id_nv} {device.pci_slot_id_nv}"
    address = address_of(device)
    return f"{address.key.name} {address.ordinal}"
