"""Devices, problems, trials, results, and the view that the runtime reads."""

from alembic import op

revision = "1"
down_revision = None

_STATEMENTS = """
CREATE TABLE devices (
    id INTEGER NOT NULL PRIMARY KEY,
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    driver TEXT NOT NULL,
    kind TEXT NOT NULL,
    copy_gbps FLOAT,
    updated_at FLOAT NOT NULL,
    UNIQUE (platform, name, driver)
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
    UNIQUE (config_id, device_id, digest),
    FOREIGN KEY (device_id) REFERENCES devices (id)
);
CREATE INDEX neighbours ON problems (device_id, kernel, digest, scale);
CREATE TABLE trials (
    problem_id INTEGER NOT NULL,
    local_size TEXT NOT NULL,
    params TEXT NOT NULL,
    status TEXT NOT NULL,
    time_us FLOAT,
    samples_us TEXT NOT NULL,
    message TEXT NOT NULL,
    measured_at FLOAT NOT NULL,
    PRIMARY KEY (problem_id, local_size, params),
    FOREIGN KEY (problem_id) REFERENCES problems (id) ON DELETE CASCADE
);
CREATE TABLE results (
    problem_id INTEGER NOT NULL PRIMARY KEY,
    local_size TEXT NOT NULL,
    params TEXT NOT NULL,
    time_us FLOAT,
    default_local_size TEXT,
    default_params TEXT,
    default_time_us FLOAT,
    finalists TEXT NOT NULL,
    space TEXT NOT NULL,
    mode TEXT NOT NULL,
    tuned_at FLOAT NOT NULL,
    FOREIGN KEY (problem_id) REFERENCES problems (id) ON DELETE CASCADE
);
CREATE VIEW winners AS
SELECT d.platform, d.name AS device, d.driver, d.kind, d.copy_gbps,
       p.config_id, p.digest, p.kernel, p.origin, p.scale, p.coordinates, p.bytes_moved, p.updated_at,
       r.*,
       EXISTS (SELECT 1 FROM devices e
               WHERE e.platform = d.platform AND e.name = d.name AND e.updated_at > d.updated_at)
       OR EXISTS (SELECT 1 FROM problems q
                  WHERE q.config_id = p.config_id AND q.device_id = p.device_id AND q.updated_at > p.updated_at)
       AS superseded
FROM devices d JOIN problems p ON p.device_id = d.id JOIN results r ON r.problem_id = p.id
"""


def upgrade() -> None:
    for statement in _STATEMENTS.split(";"):
        op.execute(statement)
