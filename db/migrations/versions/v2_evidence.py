"""Fuller keys for devices and problems, each result's evidence, kernel sources, ranges of sizes and programs' runs."""

from alembic import op

revision = "2"
down_revision = "1"

# SQLite cannot change a table's key, so those tables are made anew. Renaming would trip over a user's own views.
_STATEMENTS = """
DROP VIEW winners;
CREATE TEMP TABLE old_devices AS SELECT * FROM devices;
CREATE TEMP TABLE old_problems AS SELECT * FROM problems;
DROP TABLE problems;
DROP TABLE devices;
CREATE TABLE devices (
    id INTEGER NOT NULL PRIMARY KEY,
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    driver TEXT NOT NULL,
    kind TEXT NOT NULL,
    copy_gbps FLOAT,
    updated_at FLOAT NOT NULL,
    version TEXT NOT NULL DEFAULT '',
    compute_units INTEGER NOT NULL DEFAULT 0,
    UNIQUE (platform, name, driver, version, compute_units)
);
CREATE TABLE problems (
    id INTEGER NOT NULL PRIMARY KEY,
    device_id INTEGER NOT NULL,
    config_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    kernel TEXT NOT NULL,
    origin TEXT NOT NULL,
    scale FLOAT,
    coordinates TEXT NOT NULL,
    bytes_moved INTEGER,
    checks TEXT NOT NULL,
    updated_at FLOAT NOT NULL,
    variant TEXT NOT NULL DEFAULT '',
    scalars TEXT NOT NULL DEFAULT '[]',
    family TEXT NOT NULL DEFAULT '',
    UNIQUE (config_id, device_id, variant, digest, scalars),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
INSERT INTO devices SELECT id, platform, name, driver, kind, copy_gbps, updated_at, '', 0 FROM old_devices;
INSERT INTO problems
SELECT id, device_id, config_id, digest, kernel, origin, scale, coordinates, bytes_moved, checks, updated_at,
       '', '[]', ''
FROM old_problems;
DROP TABLE old_devices;
DROP TABLE old_problems;
CREATE INDEX neighbours ON problems (device_id, kernel, digest, family, scale);
CREATE INDEX versions ON problems (config_id, device_id, variant, updated_at);
ALTER TABLE results ADD COLUMN counts TEXT NOT NULL DEFAULT '{}';
ALTER TABLE results ADD COLUMN default_digest TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN fixed_scalars TEXT;
ALTER TABLE results ADD COLUMN evidence TEXT NOT NULL DEFAULT '[]';
CREATE TABLE kernel_sources (
    digest TEXT NOT NULL PRIMARY KEY,
    options TEXT NOT NULL,
    headers TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE size_ranges (
    device_id INTEGER NOT NULL,
    family TEXT NOT NULL,
    low TEXT NOT NULL,
    high TEXT NOT NULL,
    scalars TEXT NOT NULL,
    kernel TEXT NOT NULL,
    digest TEXT NOT NULL,
    tuned_at FLOAT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (device_id, family, low, high, scalars),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
CREATE TABLE program_runs (
    device_id INTEGER NOT NULL,
    program TEXT NOT NULL,
    started_at FLOAT NOT NULL,
    wall_seconds FLOAT NOT NULL,
    kernels TEXT NOT NULL,
    PRIMARY KEY (device_id, program),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
CREATE VIEW drivers AS
SELECT d.id AS device_id, d.platform, d.name AS device, d.driver, d.version AS device_version, d.compute_units,
       d.kind, d.copy_gbps,
       EXISTS (SELECT 1 FROM devices e
               WHERE e.platform = d.platform AND e.name = d.name AND d.compute_units IN (0, e.compute_units)
               AND (e.updated_at > d.updated_at OR e.compute_units > d.compute_units))
       AS replaced
FROM devices d;
CREATE VIEW winners AS
SELECT d.platform, d.device, d.driver, d.device_version, d.compute_units, d.kind, d.copy_gbps,
       p.config_id, p.variant, p.digest, p.scalars, p.family, p.kernel, p.origin, p.scale, p.coordinates,
       p.bytes_moved, p.updated_at,
       r.*,
       d.replaced
       OR p.digest != (SELECT q.digest FROM problems q
                       WHERE q.config_id = p.config_id AND q.device_id = p.device_id AND q.variant = p.variant
                       ORDER BY q.updated_at DESC LIMIT 1)
       AS superseded
FROM drivers d JOIN problems p ON p.device_id = d.device_id JOIN results r ON r.problem_id = p.id
"""
# The indexes and triggers that a user has put on what is dropped here would go with it.
_USERS_OWN = """
SELECT sql FROM sqlite_master
WHERE type IN ('index', 'trigger') AND tbl_name COLLATE NOCASE IN ('devices', 'problems', 'winners')
AND sql IS NOT NULL AND name != 'neighbours'
"""


def upgrade() -> None:
    connection = op.get_bind()
    users_own = connection.exec_driver_sql(_USERS_OWN).scalars().all()
    for statement in [*_STATEMENTS.split(";"), *users_own]:
        connection.exec_driver_sql(statement)
