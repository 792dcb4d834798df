"""Writes to the database."""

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
from lwstune.model.config import Config, size_text
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.record import Conclusion, History, ProgramRun, Record
from lwstune.model.result import Trial
from lwstune.model.rule import RULES_VERSION
from lwstune.model.size_range import SizeRange
from lwstune.resources import MIGRATIONS
from lwstune.store import codec, evidence, file, schema
from lwstune.store.history import read_history
from lwstune.store.listing import MATCHES, named
from lwstune.store.range_codec import range_text
from lwstune.store.rules import sources_of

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
        with self.transaction() as connection:
            connection.exec_driver_sql(f"PRAGMA user_version = {file.FORMAT}")
            connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """All or nothing, with the write lock held from the start."""
        try:
            with self._engine.connect() as connection:
                if self._begin(connection, foreign_keys=True) < file.FORMAT:
                    connection.rollback()
                    # A migration makes some tables anew, which must not delete the rows that refer to them.
                    if self._begin(connection, foreign_keys=False) < file.FORMAT:
                        _migrate(connection)
                    connection.commit()
                    self._begin(connection, foreign_keys=True)
                yield connection
                connection.commit()
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            raise file.explain(self.path, getattr(error, "orig", error)) from error

    def history(self, device: DeviceKey, identity: Identity) -> History:
        return read_history(self.path, device, identity)

    def save(self, record: Record) -> None:
        now = time.time()
        identity = record.identity
        with self.transaction() as connection:
            problem = {
                "device_id": _save_device(connection, record.device, now, record.copy_gbps),
                "config_id": identity.config_id,
                "digest": identity.digest,
                "variant": identity.variant,
                "scalars": codec.scalars_text(identity.scalars),
                "family": identity.family,
                "kernel": identity.kernel,
                "origin": identity.origin.value,
                "scale": identity.coordinates[0] if identity.coordinates else None,
                "coordinates": json.dumps(identity.coordinates),
                "bytes_moved": identity.bytes_moved,
                "size": size_text(identity.size) if identity.size else "",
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
            if failed := {trial.config for trial in record.trials if not trial.passed}:
                _withdraw(connection, problem, failed)
            if record.conclusion:
                sources = evidence.sources_in(record.conclusion.evidence)
                replace(connection, schema.kernel_sources, evidence.source_rows(sources))
                replace(connection, schema.results, [_result_row(problem_id, record.conclusion, now)])

    def save_range(self, device: Device, size_range: SizeRange) -> None:
        now = time.time()
        row = {name: getattr(size_range, name) for name in ("family", "kernel", "digest")}
        row |= {"low": size_text(size_range.low), "high": size_text(size_range.high), "tuned_at": now}
        row |= {"rules_version": RULES_VERSION}
        row |= {"scalars": codec.scalars_text(size_range.scalars), "description": range_text(size_range)}
        rules = [*(rule for each in size_range.configs for rule in each.rules), *size_range.default_rules]
        with self.transaction() as connection:
            replace(connection, schema.kernel_sources, evidence.source_rows(set(sources_of(rules))))
            replace(connection, schema.size_ranges, [{**row, "device_id": _save_device(connection, device, now)}])

    def save_run(self, run: ProgramRun) -> None:
        """Replaces the program's last run, and adds its winners to those that the program has had."""
        runs = schema.program_runs
        row = {"program": run.program, "started_at": run.started_at, "wall_seconds": run.wall_seconds}
        with self.transaction() as connection:
            for key in dict.fromkeys(kernel.device for kernel in run.kernels):
                kernels = [each._asdict() for each in run.kernels if each.device == key]
                for kernel in kernels:
                    del kernel["device"]
                device = {**key._asdict(), "kind": "", "updated_at": time.time()}
                device_id = upsert(connection, schema.devices, device, unchanged=["kind"])
                earlier = connection.scalars(sa.text(_PROGRAMS_IDS), {"ids": f"[{device_id}]", "name": run.program})
                config_ids = sorted({*earlier, *(each for kernel in kernels for each in kernel["config_ids"])})
                texts = {"kernels": codec.dumps(kernels), "config_ids": codec.dumps(config_ids)}
                texts |= {"comparison": codec.dumps(run.comparison)} if run.comparison else {}
                replace(connection, runs, [{**row, "device_id": device_id, **texts}])

    def save_comparison(self, run: ProgramRun) -> None:
        """Adds `run.comparison` to the program's last tuning, or stores the run where there has been none."""
        runs = schema.program_runs
        with self.transaction() as connection:
            update = runs.update().where(runs.c.program == run.program).values(comparison=codec.dumps(run.comparison))
            devices = {kernel.device for kernel in run.kernels}
            known = connection.execute(sa.select(schema.devices.c.id, *schema.devices.c[DeviceKey._fields]))
            ids = [number for number, *key in known if DeviceKey(*key) in devices]
            updated = connection.execute(update.where(runs.c.device_id.in_(ids))).rowcount
        if not updated:
            self.save_run(run)

    def forget_program(self, name: str, device: str | None = None) -> int:
        """Deletes a program's runs and every problem that its tunings made, and says how many problems there were."""
        with self.transaction() as connection:
            values = {"ids": json.dumps(_device_ids(connection, device)), "name": name}
            problems = sa.text(f"DELETE FROM problems WHERE {_ON_DEVICES} AND config_id IN ({_PROGRAMS_IDS})")
            count = connection.execute(problems, values).rowcount
            runs = sa.text(f"DELETE FROM program_runs WHERE {_ON_DEVICES} AND program = :name")
            connection.execute(runs, values)
            delete_unused_sources(connection)
            return count

    def forget(self, pattern: str, device: str | None = None) -> int:
        """Deletes the matching problems and ranges with all that belongs to them, and says how many there were."""
        if not pattern.isprintable():
            raise InputError(f"the pattern {pattern!r} is not plain text; copy the config_id from `lwstune show`")
        with self.transaction() as connection:
            ids = _device_ids(connection, device)

            def delete(table: str, condition: str) -> int:
                statement = f"DELETE FROM {table} WHERE {_ON_DEVICES} AND {condition}"
                return connection.execute(sa.text(statement), {"ids": json.dumps(ids), "pattern": pattern}).rowcount

            # A config_id that looks like a glob means itself alone.
            count = delete("problems", "config_id = :pattern")
            count = count or delete("problems", MATCHES) + delete("size_ranges", "kernel GLOB :pattern")
            count += delete("program_runs", "(program = :pattern OR program GLOB :pattern)")
            delete("program_runs", _ALL_WINNERS_GONE)
            delete_unused_sources(connection)
            return count

    def _begin(self, connection: sa.Connection, foreign_keys: bool) -> int:
        """Takes the write lock, and gives the file's format."""
        connection.exec_driver_sql(f"PRAGMA foreign_keys = {foreign_keys}")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return file.format_of(_driver_connection(connection), self.path)

    def _connect(self) -> sqlite3.Connection:
        # The rollback journal stays: a WAL database cannot be copied as one file or read in a read-only folder.
        return file.connect(self.path, "rwc")


def upsert(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any], unchanged: Sequence[str] = ()) -> int:
    """Adds or updates the row with this unique key, and gives its id."""
    key = next(constraint for constraint in table.constraints if isinstance(constraint, sa.UniqueConstraint))
    changes = {name: value for name, value in row.items() if name not in unchanged}
    connection.execute(insert(table).values(row).on_conflict_do_update(list(key.columns), set_=changes))
    found = sa.select(table.c.id).where(*(column == row[column.name] for column in key.columns))
    return int(connection.execute(found).scalar_one())


def replace(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert().prefix_with("OR REPLACE"), rows)


def delete_unused_sources(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"DELETE FROM kernel_sources WHERE digest NOT IN ({evidence.USED_SOURCES})")


_RUN_CONFIG_IDS = "json_each(kernels) AS k, json_each(k.value, '$.config_ids') AS c"
_ON_DEVICES = "device_id IN (SELECT value FROM json_each(:ids))"
# Runs from before format 3 name their winners only among their kernels.
_PROGRAMS_IDS = " UNION ".join(
    f"SELECT c.value FROM program_runs, {source} WHERE {_ON_DEVICES} AND program = :name AND json_valid(kernels)"
    for source in (_RUN_CONFIG_IDS, "json_each(config_ids) AS c")
)
_ALL_WINNERS_GONE = (
    f"EXISTS (SELECT 1 FROM {_RUN_CONFIG_IDS}) AND NOT EXISTS (SELECT 1 FROM {_RUN_CONFIG_IDS}, problems p"
    " WHERE p.config_id = c.value AND p.device_id = program_runs.device_id)"
    " AND NOT EXISTS (SELECT 1 FROM json_each(config_ids) AS c, problems p"
    " WHERE p.config_id = c.value AND p.device_id = program_runs.device_id)"
)
_AT_ANY_SCALARS = (
    "SELECT problem_id, scalars, local_size, params, evidence, rules_version"
    " FROM problems JOIN results ON problem_id = id"
    " WHERE device_id = :device_id AND config_id = :config_id AND variant = :variant AND digest = :digest"
)


def _device_ids(connection: sa.Connection, device: str | None) -> Sequence[int]:
    """Gives the rows of the one device that has this in its name, or those of all devices."""
    devices = schema.devices
    names = named(connection.scalars(sa.select(devices.c.name)), device)
    if device is not None and (not device or len(names) > 1):
        raise InputError(f"{device!r} does not name one device; give one of {names}")
    return connection.scalars(sa.select(devices.c.id).where(devices.c.name.in_(names))).all()


def _driver_connection(connection: sa.Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _save_device(connection: sa.Connection, device: Device, now: float, copy_gbps: float | None = None) -> int:
    row = {**device.key._asdict(), "kind": device.kind, "updated_at": now, "copy_gbps": copy_gbps}
    return upsert(connection, schema.devices, row, unchanged=[] if copy_gbps else ["copy_gbps"])


def _withdraw(connection: sa.Connection, problem: Mapping[str, Any], failed: set[Config]) -> None:
    """A config that has failed on a call must not serve it, even if the search stops before it finds another."""
    raw, scalars = _driver_connection(connection), codec.parse_scalars(problem["scalars"])
    source_of = evidence.source_reader(raw)
    for row in file.rows_of(raw, _AT_ANY_SCALARS, problem):
        tuned, this_result = codec.parse_scalars(row["scalars"]), schema.results.c.problem_id == row["problem_id"]
        if tuned == scalars and codec.parse_config(row) in failed:
            connection.execute(schema.results.delete().where(this_result))
            continue
        before, after = evidence.current_evidence(row, source_of), []
        for each in before:
            if each.config not in failed or not evidence.covers(tuned, each.fixed_scalars, scalars):
                after.append(each)
            elif tuned != scalars:
                after.append(each._replace(fixed_scalars=frozenset(scalar.number for scalar in tuned)))
        if tuple(after) != before:
            # The later date carries the change through a merge with an older copy of this file.
            changes = {**evidence.evidence_columns(after), "tuned_at": problem["updated_at"]}
            connection.execute(schema.results.update().where(this_result).values(changes))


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
        "build_seconds": trial.build_seconds,
        "local_memory": trial.local_memory,
    }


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
        "counts": result.counts.to_json(),
        "default_digest": conclusion.default_digest,
        **evidence.evidence_columns(conclusion.evidence),
        "rules_version": RULES_VERSION,
    }
