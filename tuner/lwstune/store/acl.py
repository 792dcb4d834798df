"""Imports and exports Arm Compute Library's tuner files."""

from __future__ import annotations

import time
from collections import Counter
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.problem import Origin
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
        named = {"platform": PLATFORM, "name": device, "driver": "", "kind": "gpu", "updated_at": now}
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


def export(path: Path, device: str | None, pattern: str | None) -> tuple[bytes, list[str]]:
    """A tuner file's content, and notes for the user."""
    from lwstune.export.rows import read_rows
    from lwstune.store.file import query

    results = read_rows(path, device, pattern).sort_values("problem_id").to_dict("records")
    reasons = [_why_not(result) for result in results]
    left_out = [f"{count:,} {reason}" for reason, count in Counter(filter(None, reasons)).items()]
    kept = [result for result, reason in zip(results, reasons, strict=True) if not reason]
    if not kept:
        raise InputError(f"nothing to export for ACL: the only results are {'; '.join(left_out)}")
    notes = [f"Left out {count}." for count in left_out]
    imported, named = (_by_key([r for r in kept if r["origin"] == kind]) for kind in (Origin.IMPORTED, Origin.NAMED))
    if both := imported.keys() & named.keys():
        notes.append(f"Your own kernels' results replace {len(both):,} of the imported rows, which have the same keys.")
    headed = query(path, "SELECT problem_id FROM winners WHERE origin = 'imported' AND space != ''", {})
    with_header = not {row["problem_id"] for row in headed}.isdisjoint(result["problem_id"] for result in kept)
    return acl_file.text_of(imported | named, with_header).encode(), notes


def _why_not(result: dict[Any, Any]) -> str | None:
    if result["origin"] == Origin.IMPORTED:
        return None
    if result["origin"] == Origin.BUILTIN:
        return "of built-in operators, whose launch geometry is not ACL's"
    if result["origin"] != Origin.NAMED:
        return "of kernels without a config_id of your own, which ACL could not look up"
    if result["params"]:
        return "that depend on parameters besides the local size, which a tuner file cannot hold"
    if ";" in result["config_id"]:
        return "with a semicolon in the config_id, which would end ACL's key"
    return "stale (tuning again renews them)" if result["stale"] else None


def _by_key(results: list[dict[Any, Any]]) -> dict[str, Config]:
    """A file has one row for a key, and no way to say which device it is for."""
    rows: dict[str, Config] = {}
    devices: dict[str, str] = {}
    for result in results:
        key, config = result["config_id"], Config(result["local_size"], result["params"])
        first = devices.setdefault(key, result["device"])
        if acl_file.numbers_of(rows.setdefault(key, config)) != acl_file.numbers_of(config):
            raise InputError(f"{key} differs between {first} and {result['device']}; choose one with --device")
    return rows
