"""Copies chosen results into a new database, with all that launching them needs."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from lwstune.store import file, schema
from lwstune.store.evidence import SOURCES_OF_RANGES, SOURCES_OF_RESULTS
from lwstune.store.store import Store

_PROBLEMS = "(SELECT value FROM json_each(:problems))"
_RANGES = "rowid IN (SELECT value FROM json_each(:ranges))"
# Another device tries the finalists too, and needs none of their samples.
_FINALISTS = "(SELECT json_group_array(json_set(value, '$.samples_us', json_array())) FROM json_each(finalists))"
_COPIED = {
    schema.devices: f"id IN (SELECT device_id FROM problems WHERE id IN {_PROBLEMS}"
    f" UNION SELECT device_id FROM size_ranges WHERE {_RANGES})",
    schema.problems: f"id IN {_PROBLEMS}",
    schema.results: f"problem_id IN {_PROBLEMS}",
    schema.kernel_sources: f"digest IN ({SOURCES_OF_RESULTS} AND problem_id IN {_PROBLEMS}"
    f" UNION {SOURCES_OF_RANGES} AND size_ranges.{_RANGES})",
    schema.size_ranges: _RANGES,
}


def copy_winners(source: Path, target: Path, problem_ids: Iterable[int], range_ids: Iterable[int] = ()) -> None:
    """Trials, the finalists' samples and programs' runs are left out."""
    chosen = {"problems": json.dumps(list(problem_ids)), "ranges": json.dumps(list(range_ids))}
    with file.reading(source) as original, Store(target).transaction() as copy:
        for table, condition in _COPIED.items():
            names = table.columns.keys()
            values = ", ".join(_FINALISTS if name == "finalists" else name for name in names)
            select = f"SELECT {values} FROM {table} WHERE {condition}"
            if original and (rows := original.execute(select, chosen).fetchall()):
                copy.exec_driver_sql(
                    f"INSERT INTO {table} ({', '.join(names)}) VALUES (?{', ?' * (len(names) - 1)})", rows
                )
