"""The tables as the newest migration leaves them. docs/database.md explains the columns."""

from sqlalchemy import Column, Float, ForeignKey, Index, Integer, MetaData, Table, Text, UniqueConstraint

metadata = MetaData()

devices = Table(
    "devices",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("platform", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("driver", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("copy_gbps", Float),
    Column("updated_at", Float, nullable=False),
    UniqueConstraint("platform", "name", "driver"),
)

problems = Table(
    "problems",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("devices.id"), nullable=False),
    Column("config_id", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("kernel", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("scale", Float),
    Column("coordinates", Text, nullable=False),
    Column("bytes_moved", Integer),
    Column("checks", Text, nullable=False),
    Column("updated_at", Float, nullable=False),
    UniqueConstraint("config_id", "device_id", "digest"),
    Index("neighbours", "device_id", "kernel", "digest", "scale"),
)

trials = Table(
    "trials",
    metadata,
    Column("problem_id", ForeignKey("problems.id", ondelete="CASCADE"), primary_key=True),
    Column("local_size", Text, primary_key=True),
    Column("params", Text, primary_key=True),
    Column("status", Text, nullable=False),
    Column("time_us", Float),
    Column("samples_us", Text, nullable=False),
    Column("message", Text, nullable=False),
    Column("measured_at", Float, nullable=False),
)

results = Table(
    "results",
    metadata,
    Column("problem_id", ForeignKey("problems.id", ondelete="CASCADE"), primary_key=True),
    Column("local_size", Text, nullable=False),
    Column("params", Text, nullable=False),
    Column("time_us", Float),
    Column("default_local_size", Text),
    Column("default_params", Text),
    Column("default_time_us", Float),
    Column("finalists", Text, nullable=False),
    Column("space", Text, nullable=False),
    Column("mode", Text, nullable=False),
    Column("tuned_at", Float, nullable=False),
)
