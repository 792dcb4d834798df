"""Stores the rows of an Arm Compute Library tuner file."""

from __future__ import annotations

import time

import sqlalchemy as sa

from lwstune.model.device import DeviceKey
from lwstune.model.identity import Origin
from lwstune.store import acl_file, codec, schema
from lwstune.store.acl_file import TunerFile
from lwstune.store.store import Store, replace, upsert

# No driver has this name, so imported rows never meet a real device's, even under the same device name.
PLATFORM = "ACL tuner file"

_STORED = sa.text(
    "SELECT config_id, id, local_size, params FROM problems LEFT JOIN results ON problem_id = id"
    " WHERE device_id = :device"
)


def save(store: Store, file: TunerFile, device: str) -> int:
    """Stores the rows under the device of this name, and says how many replaced a different row."""
    now = time.time()
    with store.transaction() as connection:
        named = {**DeviceKey(PLATFORM, device, "")._asdict(), "kind": "gpu", "updated_at": now}
        device_id = upsert(connection, schema.devices, named)
        earlier = {
            row["config_id"]: codec.parse_config(row)
            for row in connection.execute(_STORED, {"device": device_id}).mappings()
        }
        changed = {key: config for key, config in file.rows.items() if earlier.get(key) != config}
        problem = {"device_id": device_id, "digest": "", "origin": Origin.IMPORTED.value, "coordinates": "[]"}
        problem |= {"checks": "", "updated_at": now}
        new = [
            {**problem, "config_id": key, "kernel": acl_file.kernel_of(key)} for key in changed if key not in earlier
        ]
        replace(connection, schema.problems, new)
        ids = {row.config_id: row.id for row in connection.execute(_STORED, {"device": device_id})}
        # The header names what ACL searched.
        result = {"finalists": "[]", "space": file.header, "mode": "", "tuned_at": now}
        rows = [{**result, "problem_id": ids[key], **codec.config_columns(config)} for key, config in changed.items()]
        replace(connection, schema.results, rows)
    return len(changed) - len(new)
