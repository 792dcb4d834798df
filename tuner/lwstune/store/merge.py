"""Brings other databases' rows into one.

Every rule for a conflict picks a maximum, so neither the order of merges nor a repeat changes the outcome.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from lwstune.errors import StoreError
from lwstune.store import file, schema
from lwstune.store.evidence import USED_SOURCES
from lwstune.store.store import Store, delete_unused_sources

_BATCH_ROWS = 10_000
_JSON_COLUMNS = {
    *("coordinates", "scalars", "params", "samples_us", "default_params", "finalists", "counts", "fixed_scalars"),
    *("evidence", "options", "headers", "description", "kernels", "comparison", "config_ids"),
}
# An older copy of a database must not bring back a winner that has since failed.
_DISQUALIFY = (
    "DELETE FROM results WHERE EXISTS (SELECT 1 FROM trials t WHERE t.time_us IS NULL AND measured_at > tuned_at"
    " AND (t.problem_id, t.local_size, t.params) = (results.problem_id, results.local_size, results.params))"
)


class Merged(NamedTuple):
    """How many rows were added or replaced."""

    results: int
    trials: int


def merge(db: file.Database, sources: Iterable[Path]) -> Merged:
    """All or nothing. The sources are only read."""
    paths = sorted({file.locate(source).resolve() for source in sources})
    # A bad source is reported before a new database is made.
    for path in paths:
        with _opened(path) as source:
            _require_sound(source, path)
    store = Store(db)
    results = trials = 0
    with store.transaction() as target:
        for path in paths:
            if not path.samefile(store.path):
                with _opened(path) as source:
                    devices = _merge_parents(source, target, schema.devices, {})
                    problems = _merge_parents(source, target, schema.problems, devices)
                    results += _merge_children(source, target, schema.results, "tuned_at", problems)
                    trials += _merge_children(source, target, schema.trials, "measured_at", problems)
                    results += _merge_children(source, target, schema.size_ranges, "tuned_at", devices)
                    _merge_children(source, target, schema.program_runs, "started_at", devices)
                    _merge_children(source, target, schema.kernel_sources, "options", None)
        target.exec_driver_sql(_DISQUALIFY)
        delete_unused_sources(target)
    return Merged(results, trials)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with file.reading(path) as source:
        if source is None:
            raise StoreError(f"{path} {'is empty' if path.exists() else 'does not exist'}; name an lwstune database")
        yield source


def _require_sound(source: sqlite3.Connection, path: Path) -> None:
    """Damage must not spread to the database that is merged into."""
    checks = ["SELECT 1 FROM pragma_quick_check WHERE quick_check != 'ok'", "PRAGMA foreign_key_check"]
    checks += [
        f"SELECT 1 FROM {table.name} WHERE {name} NOT NULL AND NOT json_valid({name})"
        for table in schema.metadata.sorted_tables
        for name in _JSON_COLUMNS.intersection(table.columns.keys())
    ]
    checks.append(f"{USED_SOURCES} EXCEPT SELECT digest FROM kernel_sources")
    if any(source.execute(check).fetchone() for check in checks):
        raise StoreError(f"{path} is damaged; restore it from a copy, or leave it out")


def _merge_parents(
    source: sqlite3.Connection, target: sa.Connection, table: sa.Table, device_ids: Mapping[int, int]
) -> dict[int, int]:
    """Merges devices or problems, and maps their ids in the source to those in the target."""
    key = next(each for each in table.constraints if isinstance(each, sa.UniqueConstraint)).columns.keys()
    rest = [name for name in table.columns.keys() if name not in (*key, "id")]  # noqa: SIM118
    rules = {name: f"coalesce(max({name}, excluded.{name}), {name}, excluded.{name})" for name in rest}
    if "checks" in rules:
        # Trials that were judged in different ways match no later search, which therefore starts afresh.
        rules["checks"] = "CASE checks WHEN excluded.checks THEN checks ELSE 'mixed' END"
    names = [*key, *rest]
    rows = {
        number: tuple(device_ids[v] if name == "device_id" else v for name, v in zip(names, values, strict=True))
        for number, *values in source.execute(f"SELECT id, {', '.join(names)} FROM {table.name} ORDER BY id")
    }
    _upsert(target, table, names, key, rules, "true", iter(rows.values()))
    stored = target.exec_driver_sql(f"SELECT id, {', '.join(key)} FROM {table.name}")
    ids = {tuple(values): number for number, *values in stored}
    return {number: ids[row[: len(key)]] for number, row in rows.items()}


def _merge_children(
    source: sqlite3.Connection,
    target: sa.Connection,
    table: sa.Table,
    moment: str,
    parent_ids: Mapping[int, int] | None,
) -> int:
    """Merges a table whose first column may be a parent's id.

    The newer row wins whole, and the content decides between rows of one moment.
    """
    names, key = table.columns.keys(), table.primary_key.columns.keys()
    rest = [name for name in names if name not in key]
    theirs, ours = (
        ", ".join(f"coalesce({side}.{name}, '')" for name in (moment, *rest)) for side in ("excluded", table.name)
    )
    # Trials that the clock cannot tell apart are ordered by their rowids.
    order = "rowid" if table is schema.trials else "1"
    stored = source.execute(f"SELECT {', '.join(names)} FROM {table.name} ORDER BY {order}")
    rows = stored if parent_ids is None else ((parent_ids[number], *values) for number, *values in stored)
    rules = {name: f"excluded.{name}" for name in rest}
    return _upsert(target, table, names, key, rules, f"({theirs}) > ({ours})", rows)


def _upsert(
    target: sa.Connection,
    table: sa.Table,
    names: Sequence[str],
    key: Sequence[str],
    rules: Mapping[str, str],
    condition: str,
    rows: Iterator[tuple[Any, ...]],
) -> int:
    statement = (
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
        f" ON CONFLICT ({', '.join(key)}) DO UPDATE"
        f" SET {', '.join(f'{name} = {rule}' for name, rule in rules.items())} WHERE {condition}"
    )
    count = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        count += target.exec_driver_sql(statement, batch).rowcount
    return count
