"""The tables as the newest migration leaves them. docs/reference.md explains the columns."""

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
    Column("version", Text, nullable=False, server_default=""),
    Column("compute_units", Integer, nullable=False, server_default="0"),
    UniqueConstraint("platform", "name", "driver", "version", "compute_units"),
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
    Column("variant", Text, nullable=False, server_default=""),
    Column("scalars", Text, nullable=False, server_default="[]"),
    Column("family", Text, nullable=False, server_default=""),
    Column("size", Text, nullable=False, server_default=""),
    UniqueConstraint("config_id", "device_id", "variant", "digest", "scalars"),
    Index("neighbours", "device_id", "kernel", "digest", "family", "scale"),
    Index("versions", "config_id", "device_id", "variant", "updated_at"),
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
    Column("build_seconds", Float),
    Column("local_memory", Integer),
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
    Column("counts", Text, nullable=False, server_default="{}"),
    Column("default_digest", Text, nullable=False, server_default=""),
    Column("fixed_scalars", Text),
    Column("evidence", Text, nullable=False, server_default="[]"),
    Column("rules_version", Integer, nullable=False, server_default="0"),
)

kernel_sources = Table(
    "kernel_sources",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("options", Text, nullable=False),
    Column("headers", Text, nullable=False),
    Column("text", Text, nullable=False),
)

size_ranges = Table(
    "size_ranges",
    metadata,
    Column("device_id", ForeignKey("devices.id"), primary_key=True),
    Column("family", Text, primary_key=True),
    Column("low", Text, primary_key=True),
    Column("high", Text, primary_key=True),
    Column("scalars", Text, primary_key=True),
    Column("kernel", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("tuned_at", Float, nullable=False),
    Column("description", Text, nullable=False),
    Column("rules_version", Integer, nullable=False, server_default="0"),
)

program_runs = Table(
    "program_runs",
    metadata,
    Column("device_id", ForeignKey("devices.id"), primary_key=True),
    Column("program", Text, primary_key=True),
    Column("started_at", Float, nullable=False),
    Column("wall_seconds", Float, nullable=False),
    Column("kernels", Text, nullable=False),
    Column("comparison", Text),
    Column("config_ids", Text, nullable=False, server_default="[]"),
)
