"""The version of each result's rules, problems' sizes, what a trial's build took, and programs' comparisons."""

from alembic import op

revision = "3"
down_revision = "2"

_STATEMENTS = """
ALTER TABLE problems ADD COLUMN size TEXT NOT NULL DEFAULT '';
ALTER TABLE trials ADD COLUMN build_seconds FLOAT;
ALTER TABLE trials ADD COLUMN local_memory INTEGER;
ALTER TABLE results ADD COLUMN rules_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE size_ranges ADD COLUMN rules_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE program_runs ADD COLUMN comparison TEXT;
ALTER TABLE program_runs ADD COLUMN config_ids TEXT NOT NULL DEFAULT '[]'
"""


def upgrade() -> None:
    for statement in _STATEMENTS.split(";"):
        op.get_bind().exec_driver_sql(statement)
