"""`lwstune devices`, and the choice of devices for `lwstune tune`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from lwstune.cli import output
from lwstune.cli.options import Db, Json
from lwstune.errors import DeviceError

if TYPE_CHECKING:
    import pyopencl as cl

    from lwstune.opencl.devices import Address

_NO_DEVICE = "no OpenCL device was found; install your device's driver, or lwstune's extra `cpu` for a CPU driver"


def devices(db: Db = None, as_json: Json = False) -> None:
    """List the OpenCL devices, and test each with a small kernel."""
    from lwstune.model.device import Device
    from lwstune.opencl.devices import all_devices
    from lwstune.store.file import locate, query

    found = all_devices()
    if not found:
        raise DeviceError(_NO_DEVICE)
    counts = query(locate(db), "SELECT platform, device, driver, count(*) AS n FROM winners GROUP BY 1, 2, 3", {})
    stored = {(row["platform"], row["device"], row["driver"]): row["n"] for row in counts}
    faults = _faults(found)
    rows = [
        {
            "index": index,
            **address.key._asdict(),
            "kind": Device.of(device).kind,
            "compute_units": device.max_compute_units,
            "memory_bytes": device.global_mem_size,
            "results": stored.get(address.key, 0),
            "works": address not in faults,
            "fault": faults.get(address),
        }
        for index, (address, device) in enumerate(found.items())
    ]
    if as_json:
        output.print_json(rows)
        return
    columns = ["index", "name", "kind", "platform", "driver", "compute_units", "results"]
    cells = [[*(str(row[name]) for name in columns), "works" if row["works"] else "broken"] for row in rows]
    output.print_table("OpenCL devices", [*(name.replace("_", " ") for name in columns), "state"], cells, range(5, 7))
    for fault in faults.values():
        output.say(fault)


def candidates(name: str | None) -> dict[Address, cl.Device]:
    """The devices that `name` or PYOPENCL_CTX allows, GPUs first. Nothing has been launched on them."""
    import pyopencl as cl

    from lwstune.model.device import Device
    from lwstune.opencl.devices import all_devices

    found = all_devices()
    if not found:
        raise DeviceError(_NO_DEVICE)
    listed = "; ".join(f"{index}: {address.key.name}" for index, address in enumerate(found))
    if name is None and (wanted := os.environ.get("PYOPENCL_CTX")):
        try:
            chosen = cl.choose_devices(interactive=False)
        except (cl.Error, RuntimeError) as error:
            raise DeviceError(f"PYOPENCL_CTX={wanted} names no device ({error}); the devices are {listed}") from None
        found = {address: device for address, device in found.items() if device in chosen}
    elif name in [str(index) for index in range(len(found))]:
        found = dict([list(found.items())[int(str(name))]])
    elif name is not None and (word := name.casefold()) != "all":
        exact = {a: device for a, device in found.items() if word in (a.key.name.casefold(), Device.of(device).kind)}
        found = exact or {
            a: device for a, device in found.items() if word in f"{a.key.name}\n{a.key.platform}".casefold()
        }
        if not found:
            raise DeviceError(f"no device matches {name!r}; give part of a name, or an index: {listed}")
    return dict(sorted(found.items(), key=lambda item: Device.of(item[1]).kind != "gpu"))


def first_working(found: dict[Address, cl.Device]) -> cl.Device:
    faults: list[str] = []
    for address, device in found.items():
        if not (fault := _faults({address: device})):
            for message in faults:
                output.say(message)
            return device
        faults += fault.values()
    raise DeviceError("\n".join(faults))


def _faults(found: dict[Address, cl.Device]) -> dict[Address, str]:
    from lwstune.measure.process import Worker

    workers = {address: Worker.shared(address) for address in found}
    for worker in workers.values():
        worker.start()
    faults = {}
    for address, worker in workers.items():
        try:
            worker.require_health()
        except DeviceError as error:
            faults[address] = str(error)
    return faults
