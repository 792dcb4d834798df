"""An Optuna storage with one study for each problem."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache, partial
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, distribution_to_json

from lwstune.export import Export
from lwstune.export.checksum import database_bytes
from lwstune.export.columns import flat_configs, utc_texts
from lwstune.model.config import Value
from lwstune.model.result import Status
from lwstune.store.frames import each_distinct

_STATES = {Status.OK: "COMPLETE", Status.PRUNED: "PRUNED"}
_ABOUT = [
    "config_id",
    "device",
    "driver",
    "platform",
    "digest",
    "kernel",
    "variant",
    "scalars",
    "device_version",
    "compute_units",
]


def as_optuna(trials: pd.DataFrame) -> Export:
    return database_bytes(partial(_write_storage, trials)), []


def _write_storage(trials: pd.DataFrame, path: Path) -> None:
    # Optuna makes its tables, and we fill them: its own calls would take five minutes for 100,000 trials.
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    storage.remove_session()
    storage.engine.dispose()
    with closing(sqlite3.connect(path)) as connection, connection:
        # The file is a draft that is read back at once.
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        _add_studies(connection, trials.drop_duplicates("problem_id"))
        _add_trials(connection, trials)
        _insert(connection, "trial_params", "trial_id, param_name, param_value, distribution_json", _params(trials))


def _insert(connection: sqlite3.Connection, table: str, columns: str, rows: Iterable[tuple[Any, ...]]) -> None:
    connection.executemany(f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})", rows)


def _add_studies(connection: sqlite3.Connection, firsts: pd.DataFrame) -> None:
    ids, problems = firsts.problem_id.tolist(), firsts[_ABOUT].to_dict("records")
    names = _study_names(problems)
    _insert(connection, "studies", "study_id, study_name", zip(ids, names, strict=True))
    _insert(connection, "study_directions", "study_id, direction, objective", ((n, "MINIMIZE", 0) for n in ids))
    metrics = ((n, "study:metric_names", '["time_us"]') for n in ids)
    _insert(connection, "study_system_attributes", "study_id, key, value_json", metrics)
    for key in _ABOUT:
        about = zip(ids, repeat(key), each_distinct(firsts[key], json.dumps))
        _insert(connection, "study_user_attributes", "study_id, key, value_json", about)


def _study_names(problems: list[dict[Any, Any]]) -> list[str]:
    """Each name grows until no other study has it."""
    names = ["{config_id} on {device}".format_map(problem) for problem in problems]
    for columns in (("platform", "driver", "digest"), ("variant", "scalars"), ("device_version", "compute_units")):
        uses = Counter(names)
        details = (", ".join(str(problem[name]) for name in columns if problem[name]) for problem in problems)
        names = [
            f"{name} ({more})" if uses[name] > 1 and more else name for name, more in zip(names, details, strict=True)
        ]
    return names


def _add_trials(connection: sqlite3.Connection, trials: pd.DataFrame) -> None:
    moments = utc_texts(trials.measured_at, lambda text: text.replace("T", " "))
    states = each_distinct(trials.status, lambda status: _STATES.get(status, "FAIL"))
    numbers = (trials.index.tolist(), trials.problem_id.tolist(), (trials.number - 1).tolist())
    columns = "trial_id, study_id, number, state, datetime_start, datetime_complete"
    _insert(connection, "trials", columns, zip(*numbers, states, moments, moments, strict=True))
    passed = trials.status.isin(list(_STATES))
    timed, failed = trials.time_us[passed], trials[~passed]
    values = zip(timed.index.tolist(), repeat(0), timed.tolist(), repeat("FINITE"))
    _insert(connection, "trial_values", "trial_id, objective, value, value_type", values)
    for key in ("status", "message"):
        reasons = zip(failed.index.tolist(), repeat(key), each_distinct(failed[key], json.dumps))
        _insert(connection, "trial_user_attributes", "trial_id, key, value_json", reasons)


def _params(trials: pd.DataFrame) -> Iterator[tuple[int, str, int, str]]:
    """A parameter's choices are the values that its study has tried."""
    configs = zip(trials.problem_id.tolist(), trials.index.tolist(), flat_configs(trials), strict=True)
    for _, group in groupby(configs, itemgetter(0)):
        study = list(group)
        for param in dict.fromkeys(param for _, _, config in study for param in config):
            values = {trial_id: config[param] for _, trial_id, config in study if param in config}
            index, distribution = _choices(
                *sorted(set(values.values()), key=lambda value: (isinstance(value, str), value))
            )
            yield from zip(values, repeat(param), map(index.__getitem__, values.values()), repeat(distribution))


@lru_cache(4096, typed=True)
def _choices(*choices: Value) -> tuple[dict[Value, int], str]:
    numbers = {choice: number for number, choice in enumerate(choices)}
    return numbers, distribution_to_json(CategoricalDistribution(choices))
