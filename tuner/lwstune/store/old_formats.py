"""Shows a file of an earlier format as one of today's without changing it, since it may be read-only."""

import sqlite3
from collections import defaultdict

_RESULTS_2 = "'{}' AS counts, '' AS default_digest, NULL AS fixed_scalars, '[]' AS evidence"
_PROBLEMS_2 = "'' AS variant, '[]' AS scalars, '' AS family"
# The columns that each format added to a table or view, with their values in earlier files.
_ADDED_COLUMNS = {
    2: {
        "devices": "'' AS version, 0 AS compute_units",
        "problems": _PROBLEMS_2,
        "results": _RESULTS_2,
        "winners": f"'' AS device_version, 0 AS compute_units, {_PROBLEMS_2}, {_RESULTS_2}",
    },
    3: {
        "problems": "'' AS size",
        # A view has no rowid of its own.
        "trials": "rowid AS rowid, NULL AS build_seconds, NULL AS local_memory",
        "results": "0 AS rules_version",
        "winners": "0 AS rules_version",
        "size_ranges": "rowid AS rowid, 0 AS rules_version",
        "program_runs": "NULL AS comparison, '[]' AS config_ids",
    },
}
# What format 2 added whole.
_NEW_IN_2 = {
    "kernel_sources": "TABLE kernel_sources (digest, options, headers, text)",
    "size_ranges": "TABLE size_ranges (device_id, family, low, high, scalars, kernel, digest, tuned_at, description,"
    " rules_version)",
    "program_runs": "TABLE program_runs (device_id, program, started_at, wall_seconds, kernels, comparison,"
    " config_ids)",
    "drivers": "VIEW drivers AS SELECT id AS device_id, platform, name AS device, driver, '' AS device_version,"
    " 0 AS compute_units, kind, copy_gbps, EXISTS (SELECT 1 FROM main.devices e WHERE e.platform = d.platform"
    " AND e.name = d.name AND e.updated_at > d.updated_at) AS replaced FROM main.devices d",
}


def present_as_current(connection: sqlite3.Connection, version: int) -> None:
    """SQLite looks for a name among a connection's temporary tables and views before it looks in the file."""
    missing = defaultdict(list)
    for later in (each for each in _ADDED_COLUMNS if each > version):
        for name, columns in _ADDED_COLUMNS[later].items():
            missing[name].append(columns)
    definitions = {
        name: f"VIEW {name} AS SELECT *, {', '.join(columns)} FROM main.{name}" for name, columns in missing.items()
    }
    for definition in (definitions | _NEW_IN_2 if version == 1 else definitions).values():
        connection.execute(f"CREATE TEMP {definition}")
