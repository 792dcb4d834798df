"""`lwstune devices`."""

from lwstune.cli import output
from lwstune.cli.options import Db, Json


def devices(db: Db = None, as_json: Json = False) -> None:
    """List the OpenCL devices, and test each with a small kernel."""
    from lwstune.fleet.device_choice import ALL, candidates, faults_of
    from lwstune.model.device import Device
    from lwstune.store.codec import DEVICE_COLUMNS, parse_device
    from lwstune.store.file import locate, query
    from lwstune.store.listing import has_another_driver

    found = candidates(ALL)
    key_columns = ", ".join(DEVICE_COLUMNS)
    counts = query(locate(db), f"SELECT {key_columns}, count(*) AS n FROM winners GROUP BY {key_columns}", {})
    stored = {parse_device(row): row["n"] for row in counts}
    faults = faults_of(found)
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
    installed = [address.key for address in found]
    for key, count in stored.items():
        if has_another_driver(key, installed):
            output.say(
                f"{key.name} has {output.counted(count, 'result')} of driver {key.driver}, which no longer runs it."
            )
    if as_json:
        output.print_json(rows)
        return
    columns = ["index", "name", "kind", "platform", "driver", "compute_units", "results"]
    cells = [[*(str(row[name]) for name in columns), "works" if row["works"] else "broken"] for row in rows]
    output.print_table("OpenCL devices", [*(name.replace("_", " ") for name in columns), "state"], cells, range(5, 7))
    for fault in faults.values():
        output.say(fault)
