"""Reads what a search needs to go on."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import replace
from pathlib import Path

from lwstune.model.device import DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.record import Conclusion, History
from lwstune.model.result import Status, Trial
from lwstune.store import codec
from lwstune.store.evidence import covers, current_evidence, source_reader
from lwstune.store.file import Row, reading, rows_of
from lwstune.store.winners import Winners

_PROBLEMS = (
    "SELECT id, checks, scalars, fixed_scalars FROM problems JOIN drivers USING (device_id)"
    f" LEFT JOIN results ON problem_id = id WHERE {codec.ON_DEVICE}"
    " AND config_id = :config_id AND variant = :variant AND digest = :digest ORDER BY tuned_at DESC"
)
_UNDER_ANOTHER_DRIVER = (
    "SELECT id, checks FROM problems JOIN drivers USING (device_id) JOIN results ON problem_id = id"
    " WHERE platform = :platform AND device = :name AND compute_units = :compute_units"
    " AND (driver != :driver OR device_version != :version) AND origin != 'imported'"
    " AND config_id = :config_id AND variant = :variant AND digest = :digest"
    " ORDER BY scalars = :scalars DESC, tuned_at DESC LIMIT 1"
)


def read_history(path: Path, device: DeviceKey, identity: Identity) -> History:
    guesses = tuple(Winners(path, device).guesses(identity))
    key = {**device._asdict(), "config_id": identity.config_id, "variant": identity.variant, "digest": identity.digest}
    with reading(path) as connection:
        if connection is None:
            return History(scalars=identity.scalars)
        measured = connection.execute(f"SELECT 1 FROM drivers WHERE {codec.ON_DEVICE} AND copy_gbps NOT NULL", key)
        blank = History(guesses=guesses, bandwidth_known=measured.fetchone() is not None, scalars=identity.scalars)
        problems, spelled = rows_of(connection, _PROBLEMS, key), codec.scalars_text(identity.scalars)
        own = next((_filled(blank, connection, row) for row in problems if row["scalars"] == spelled), blank)
        if own.conclusion is None:
            for row in rows_of(connection, _UNDER_ANOTHER_DRIVER, {**key, "scalars": spelled}):
                own = replace(own, earlier=_filled(History(), connection, row))
            for row in problems:
                fixed, tuned = row["fixed_scalars"], codec.parse_scalars(row["scalars"])
                if fixed is not None and covers(tuned, json.loads(fixed), identity.scalars):
                    return replace(own, covering=_filled(replace(blank, scalars=tuned), connection, row))
        return own


def _filled(blank: History, connection: sqlite3.Connection, problem: Row) -> History:
    rows = rows_of(connection, "SELECT * FROM trials WHERE problem_id = :id ORDER BY measured_at", problem)
    history = replace(blank, checks=problem["checks"], trials=tuple(map(_parse_trial, rows)))
    for row in rows_of(connection, "SELECT * FROM winners WHERE problem_id = :id", problem):
        conclusion = Conclusion(
            codec.parse_result(row),
            codec.parse_finalists(row["finalists"]),
            row["space"],
            row["mode"],
            current_evidence(row, source_reader(connection)),
            row["default_digest"],
        )
        return replace(history, conclusion=conclusion, superseded=bool(row["superseded"]))
    return history


def _parse_trial(row: Row) -> Trial:
    samples = tuple(json.loads(row["samples_us"]))
    rest = (row[name] for name in ("message", "measured_at", "build_seconds", "local_memory"))
    return Trial(codec.parse_config(row), Status(row["status"]), samples, *rest)
