"""A winners-only database, for an application to ship."""

from __future__ import annotations

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from lwstune.export import Export
from lwstune.export.rows import launchable
from lwstune.store import file, schema
from lwstune.store.store import Store
from lwstune.store.tables import outdated_builtins

_PROBLEMS = "(SELECT value FROM json_each(:ids))"
_COPIED = {
    schema.devices: f"id IN (SELECT device_id FROM problems WHERE id IN {_PROBLEMS})",
    schema.problems: f"id IN {_PROBLEMS}",
    schema.results: f"problem_id IN {_PROBLEMS}",
}


def as_sqlite(results: pd.DataFrame, source: Path) -> Export:
    # Results of older drivers and sources stay: the runtime matches both, and the application's users may have them.
    kept, notes = launchable(results, outdated_builtins(results))
    ids = json.dumps(kept.problem_id.tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Store(Path(folder) / "winners.db").path
        with file.reading(source) as original, closing(sqlite3.connect(path)) as copy:
            for table, chosen in _COPIED.items():
                names = table.columns.keys()
                values = ", ".join("'[]'" if name == "finalists" else name for name in names)
                rows = (
                    original.execute(f"SELECT {values} FROM {table} WHERE {chosen}", {"ids": ids}) if original else []
                )
                copy.executemany(f"INSERT INTO {table} ({', '.join(names)}) VALUES (?{', ?' * (len(names) - 1)})", rows)
            copy.commit()
        return path.read_bytes(), notes
