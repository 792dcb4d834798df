"""Shows a format 1 file as one of today's format without changing it, since it may be read-only."""

import sqlite3

# SQLite looks for a name among a connection's temporary views before it looks in the file.
_VIEWS = {
    "devices": "SELECT *, '' AS version, 0 AS compute_units FROM main.devices",
    "problems": "SELECT *, '' AS variant, '[]' AS scalars, '' AS family FROM main.problems",
    "results": "SELECT *, '{}' AS counts, '' AS default_digest, NULL AS fixed_scalars, '[]' AS evidence"
    " FROM main.results",
    "drivers": "SELECT id AS device_id, platform, name AS device, driver, '' AS device_version, 0 AS compute_units,"
    " kind, copy_gbps, EXISTS (SELECT 1 FROM main.devices e WHERE e.platform = d.platform AND e.name = d.name"
    " AND e.updated_at > d.updated_at) AS replaced FROM main.devices d",
    "winners": "SELECT *, '' AS device_version, 0 AS compute_units, '' AS variant, '[]' AS scalars, '' AS family,"
    " '{}' AS counts, '' AS default_digest, NULL AS fixed_scalars, '[]' AS evidence FROM main.winners",
}
_EMPTY_TABLES = {
    "kernel_sources": "digest, options, headers, text",
    "size_ranges": "device_id, family, low, high, scalars, kernel, digest, tuned_at, description",
    "program_runs": "device_id, program, started_at, wall_seconds, kernels",
}


def present_as_current(connection: sqlite3.Connection) -> None:
    for name, select in _VIEWS.items():
        connection.execute(f"CREATE TEMP VIEW {name} AS {select}")
    for name, columns in _EMPTY_TABLES.items():
        connection.execute(f"CREATE TEMP TABLE {name} ({columns})")
