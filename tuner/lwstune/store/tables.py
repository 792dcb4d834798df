"""Reads the database into DataFrames whose configs are still spelled as they are stored."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.device import DeviceKey
from lwstune.model.result import Status
from lwstune.store.file import Database, locate, reading
from lwstune.store.labels import scalars_label
from lwstune.store.listing import MATCHES_OR_LISTED, figures, is_guess_only, loose, named
from lwstune.store.winners import is_outdated_builtin

if TYPE_CHECKING:
    import pyopencl as cl

    DeviceFilter = str | cl.Device | None

_PROBLEM_TYPES = {
    "problem_id": "int64",
    **dict.fromkeys(["device", "driver", "platform", "kernel", "config_id", "origin", "digest"], str),
    **dict.fromkeys(["device_version", "variant", "scalars", "size"], str),
    "compute_units": "int64",
    "bytes_moved": "Int64",
    "copy_gbps": "float64",
    "updated_at": "float64",
}
_RESULT_TYPES = {
    "problem_id": "int64",
    **dict.fromkeys(["local_size", "params", "default_local_size", "default_params", "finalists"], object),
    **dict.fromkeys(["scalars", "fixed_scalars", "counts"], object),
    **dict.fromkeys(["time_us", "default_time_us", "tuned_at"], "float64"),
    "mode": str,
    "superseded": bool,
    "rules_version": "int64",
}
_TRIAL_TYPES = {
    "problem_id": "int64",
    "local_size": object,
    "params": object,
    "status": pd.CategoricalDtype([status.value for status in Status]),
    "time_us": "float64",
    "message": str,
    "measured_at": "float64",
    "build_seconds": "float64",
    "local_memory": "Int64",
    "winner": bool,
}
_TRIALS = (
    "(SELECT t.rowid AS rowid, t.*, (r.local_size, r.params) IS (t.local_size, t.params) AS winner"
    " FROM trials t LEFT JOIN results r USING (problem_id))"
)
_PROBLEMS = (
    "(SELECT p.id AS problem_id, d.name AS device, driver, platform, kernel, config_id, origin, digest, bytes_moved,"
    " version AS device_version, compute_units, variant, scalars, size, copy_gbps, p.updated_at"
    " FROM problems p JOIN devices d ON d.id = device_id)"
)
_CHOSEN = "problem_id IN (SELECT value FROM json_each(:ids))"


@dataclass(frozen=True)
class Selection:
    """Which problems to read. What is None selects all."""

    device: str | None = None
    driver: str | None = None
    kernel: str | None = None
    pattern: str | None = None
    size: str | None = None
    platform: str | None = None  # with it, `device` is a whole name

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, str | None):
                raise InputError(f"{name} is {value!r:.200}; give one string, and filter the frame for several")

    def on(self, device: DeviceFilter) -> Selection:
        if not isinstance(device, str | None):
            import pyopencl as cl

            if isinstance(device, cl.Device):
                key = DeviceKey.of(device)
                return replace(self, device=key.name, platform=key.platform)
        return replace(self, device=device)


class Tables:
    """One consistent view of the selected problems. `problems` also holds those that have no result."""

    def __init__(self, connection: sqlite3.Connection | None, selection: Selection, also: Sequence[str] = ()) -> None:
        self._connection = connection
        wanted = {"pattern": loose(selection.pattern), "also": json.dumps(also)}
        problems = self._read(_PROBLEM_TYPES, f"{_PROBLEMS} WHERE {MATCHES_OR_LISTED}", **wanted)
        devices = self._read({"name": str, "driver": str}, "devices")
        if selection.platform is None:
            problems = problems[problems.device.isin(named(devices.name, selection.device))]
        else:
            problems = problems[(problems.device == selection.device) & (problems.platform == selection.platform)]
        problems = problems[problems.driver.isin(named(devices.driver, selection.driver))]
        if selection.kernel is not None:
            problems = problems[problems.kernel == selection.kernel]
        if selection.size is not None:
            problems = problems[problems["size"] == selection.size]
        order = ["device", "driver", "compute_units", "config_id", "variant", "updated_at"]
        problems = problems.sort_values(order, ignore_index=True)
        self.problems = problems.assign(scalars=_texts(map(scalars_label, problems.scalars.tolist())))
        self._ids = json.dumps(self.problems.problem_id.tolist())

    def results(self) -> pd.DataFrame:
        stored = self._read(_RESULT_TYPES, f"winners WHERE {_CHOSEN}", ids=self._ids)
        fixed = _texts(map(scalars_label, stored.pop("scalars").tolist(), stored.fixed_scalars.tolist()))
        frame = self.problems.merge(stored.assign(fixed_scalars=fixed))
        measured = (frame[name].astype("float64").tolist() for name in ("time_us", "default_time_us", "bytes_moved"))
        worked_out = pd.DataFrame(list(map(figures, *measured)), columns=["speedup", "gbps"], dtype="float64")
        made_by = (frame[name].tolist() for name in ("origin", "compute_units", "rules_version"))
        return frame.drop(columns=["superseded", "rules_version"]).assign(
            speedup=worked_out.speedup,
            gbps=worked_out.gbps,
            share_of_copy=worked_out.gbps / frame.copy_gbps,
            stale=frame.superseded | outdated_builtins(frame),
            guess_only=pd.Series(map(is_guess_only, *made_by), dtype=bool),
        )

    def trials(self, *, samples: bool = True, problem_ids: Sequence[int] | None = None) -> pd.DataFrame:
        """Each problem's trials in the order that they ran, numbered from 1. `problem_ids` narrows the selection."""
        ids = self._ids if problem_ids is None else json.dumps(problem_ids)
        types = {**_TRIAL_TYPES, "samples_us": object} if samples else _TRIAL_TYPES
        # Trials that the clock cannot tell apart keep the order in which they were saved.
        frame = self._read({**types, "rowid": "int64"}, f"{_TRIALS} WHERE {_CHOSEN}", ids=ids)
        frame = frame.sort_values(["problem_id", "measured_at", "rowid"], ignore_index=True).drop(columns="rowid")
        return frame.assign(number=frame.groupby("problem_id").cumcount() + 1)

    def trial_counts(self) -> pd.DataFrame:
        """Counts each problem's `trials` and `failures`."""
        source = (
            f"(SELECT problem_id, count(*) AS trials, sum(status NOT IN ('{Status.OK}', '{Status.PRUNED}')) AS failures"
            f" FROM trials WHERE {_CHOSEN} GROUP BY problem_id)"
        )
        return self._read(dict.fromkeys(["problem_id", "trials", "failures"], "int64"), source, ids=self._ids)

    def _read(self, types: Mapping[str, Any], source: str, **parameters: str) -> pd.DataFrame:
        statement = f"SELECT {', '.join(types)} FROM {source}"
        rows = self._connection.execute(statement, parameters).fetchall() if self._connection else []
        return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)


@contextmanager
def read_tables(db: Database, selection: Selection, also: Sequence[str] = ()) -> Iterator[Tables]:
    """`also` has config_ids that count as matching the selection's pattern."""
    with reading(locate(db)) as connection:
        yield Tables(connection, selection, also)


def _texts(values: Iterable[str]) -> pd.Series[str]:
    return pd.Series(values, dtype=object).astype(str)


def outdated_builtins(problems: pd.DataFrame) -> pd.Series[bool]:
    columns = (problems[name].tolist() for name in ("origin", "kernel", "digest"))
    return pd.Series(map(is_outdated_builtin, *columns), problems.index, bool)
