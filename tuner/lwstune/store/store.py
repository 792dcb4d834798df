"""Writes to the database, and reads what a search needs to go on."""

from __future__ import annotations

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from lwstune.errors import InputError, StoreError
from lwstune.model.device import DeviceKey
from lwstune.model.problem import Identity
from lwstune.model.record import Conclusion, History, Record
from lwstune.model.result import Status, Trial
from lwstune.resources import MIGRATIONS
from lwstune.store import codec, file, schema
from lwstune.store.listing import MATCHES, named
from lwstune.store.winners import Winners

# Alembic keeps the running migration in a global.
_migrating = threading.Lock()


class Store:
    """Opening one creates or migrates the file and proves that it can be written. Threads may share it."""

    def __init__(self, db: file.Database = None) -> None:
        self.path = file.locate(db)
        # Someone else's file is refused by a connection that cannot change it.
        with file.reading(self.path):
            pass
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"cannot make the folder of {self.path}: {error.strerror}; name another file") from error
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)
        with self.transaction():
            pass
        with self.transaction() as connection:
            connection.exec_driver_sql(f"PRAGMA user_version = {file.FORMAT}")
            connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """All or nothing, with the write lock held from the start."""
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                raw = cast(sqlite3.Connection, connection.connection.driver_connection)
                if file.format_of(raw, self.path) < file.FORMAT:
                    _migrate(connection)
                yield connection
                connection.commit()
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            raise file.explain(self.path, getattr(error, "orig", error)) from error

    def history(self, device: DeviceKey, identity: Identity) -> History:
        guesses = tuple(Winners(self.path, device).guesses(identity))
        key = {**device._asdict(), "config_id": identity.config_id, "digest": identity.digest}
        with self.transaction() as connection:
            known = connection.execute(_BANDWIDTH, key).scalar() is not None
            problem = connection.execute(_PROBLEM, key).first()
            if problem is None:
                return History(guesses=guesses, bandwidth_known=known)
            rows = connection.execute(_TRIALS, {"id": problem.id}).mappings()
            trials = tuple(map(_parse_trial, rows))
            winner = connection.execute(_WINNER, {"id": problem.id}).mappings().first()
        if winner is None:
            return History(problem.checks, trials, guesses=guesses, bandwidth_known=known)
        finalists = codec.parse_finalists(winner["finalists"])
        conclusion = Conclusion(codec.parse_result(winner), finalists, winner["space"], winner["mode"])
        return History(problem.checks, trials, conclusion, bool(winner["superseded"]), guesses, known)

    def save(self, record: Record) -> None:
        now = time.time()
        identity = record.identity
        with self.transaction() as connection:
            device = dict(
                zip(("platform", "name", "driver"), record.device.key, strict=False),
                kind=record.device.kind,
                updated_at=now,
            )
            if record.copy_gbps:
                device["copy_gbps"] = record.copy_gbps
            problem = {
                "device_id": upsert(connection, schema.devices, device),
                "config_id": identity.config_id,
                "digest": identity.digest,
                "kernel": identity.kernel,
                "origin": identity.origin.value,
                "scale": identity.coordinates[0] if identity.coordinates else None,
                "coordinates": json.dumps(identity.coordinates),
                "bytes_moved": identity.bytes_moved,
                "checks": record.checks,
                "updated_at": now,
            }
            problem_id = upsert(connection, schema.problems, problem)
            if record.restart:
                connection.execute(schema.trials.delete().where(schema.trials.c.problem_id == problem_id))
                # The old winner serves until a new one replaces it, but no longer counts as a finished search.
                results = schema.results
                connection.execute(results.update().where(results.c.problem_id == problem_id).values(space="", mode=""))
            replace(connection, schema.trials, [_trial_row(problem_id, trial) for trial in record.trials])
            if not all(trial.passed for trial in record.trials):
                connection.execute(_DISQUALIFY, {"id": problem_id})
            if record.conclusion:
                replace(connection, schema.results, [_result_row(problem_id, record.conclusion, now)])

    def forget(self, pattern: str, device: str | None = None) -> int:
        """Deletes the matching problems with their trials and results, and says how many there were."""
        problems, devices = schema.problems, schema.devices
        if not pattern.isprintable():
            raise InputError(f"the pattern {pattern!r} is not plain text; copy the config_id from `lwstune show`")
        with self.transaction() as connection:
            names = named(connection.scalars(sa.select(devices.c.name)), device)
            if device is not None and (not device or len(names) > 1):
                raise InputError(f"{device!r} does not name one device; give one of {names}")
            on_device = problems.c.device_id.in_(sa.select(devices.c.id).where(devices.c.name.in_(names)))
            # A config_id that looks like a glob means itself alone.
            exact = connection.execute(problems.delete().where(on_device, problems.c.config_id == pattern)).rowcount
            matching = problems.delete().where(on_device, sa.text(MATCHES))
            return exact or connection.execute(matching, {"pattern": pattern}).rowcount

    def _connect(self) -> sqlite3.Connection:
        # The rollback journal stays: a WAL database cannot be copied as one file or read in a read-only folder.
        connection = file.connect(self.path, "rwc")
        connection.execute("PRAGMA foreign_keys = ON")
        return connection


def upsert(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> int:
    """Adds or updates the row with this unique key, and gives its id."""
    key = next(constraint for constraint in table.constraints if isinstance(constraint, sa.UniqueConstraint))
    connection.execute(insert(table).values(row).on_conflict_do_update(list(key.columns), set_=dict(row)))
    found = sa.select(table.c.id).where(*(column == row[column.name] for column in key.columns))
    return int(connection.execute(found).scalar_one())


def replace(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert().prefix_with("OR REPLACE"), rows)


_BANDWIDTH = sa.text("SELECT copy_gbps FROM devices WHERE platform = :platform AND name = :name AND driver = :driver")
_PROBLEM = sa.text(
    "SELECT problems.id, checks FROM problems JOIN devices ON devices.id = device_id WHERE platform = :platform"
    " AND name = :name AND driver = :driver AND config_id = :config_id AND digest = :digest"
)
_TRIALS = sa.text("SELECT * FROM trials WHERE problem_id = :id ORDER BY measured_at")
# A winner that has since failed must not serve, even if the search is interrupted before it finds another.
_DISQUALIFY = sa.text(
    "DELETE FROM results WHERE problem_id = :id AND (local_size, params) IN"
    " (SELECT local_size, params FROM trials WHERE problem_id = :id AND time_us IS NULL)"
)
_WINNER = sa.text("SELECT * FROM winners WHERE problem_id = :id")


def _migrate(connection: sa.Connection) -> None:
    import alembic.command
    import alembic.config

    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _migrating:
        alembic.command.upgrade(config, "head")
    connection.exec_driver_sql(f"PRAGMA application_id = {file.APPLICATION_ID}")
    connection.exec_driver_sql(f"PRAGMA user_version = {file.FORMAT}")


def _trial_row(problem_id: int, trial: Trial) -> dict[str, Any]:
    return {
        "problem_id": problem_id,
        **codec.config_columns(trial.config),
        "status": trial.status.value,
        "time_us": trial.time_us,
        "samples_us": json.dumps(codec.rounded(trial.samples_us)),
        "message": trial.message,
        "measured_at": trial.measured_at,
    }


def _parse_trial(row: Mapping[Any, Any]) -> Trial:
    samples = tuple(json.loads(row["samples_us"]))
    return Trial(codec.parse_config(row), Status(row["status"]), samples, row["message"], row["measured_at"])


def _result_row(problem_id: int, conclusion: Conclusion, now: float) -> dict[str, Any]:
    result = conclusion.result
    return {
        "problem_id": problem_id,
        **codec.config_columns(result.config),
        "time_us": result.time_us,
        **codec.config_columns(result.default, "default_"),
        "default_time_us": result.default_time_us,
        "finalists": codec.finalists_text(conclusion.finalists),
        "space": conclusion.space,
        "mode": conclusion.mode,
        "tuned_at": now,
    }
