"""An Optuna storage with one study for each problem."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from lwstune.export import Export
from lwstune.export.checksum import database_bytes
from lwstune.export.columns import utc_texts
from lwstune.search.optuna_import import optuna
from lwstune.search.studies import ABOUT, distributions_of, named_params, state_of
from lwstune.store.frames import each_distinct

_ABOUT = [*ABOUT, "variant", "scalars", "device_version", "compute_units"]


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
    states = each_distinct(trials.status, lambda status: state_of(status).name)
    numbers = (trials.index.tolist(), trials.problem_id.tolist(), (trials.number - 1).tolist())
    columns = "trial_id, study_id, number, state, datetime_start, datetime_complete"
    _insert(connection, "trials", columns, zip(*numbers, states, moments, moments, strict=True))
    passed = pd.Series(states, trials.index) != "FAIL"
    timed, failed = trials.time_us[passed], trials[~passed]
    values = zip(timed.index.tolist(), repeat(0), timed.tolist(), repeat("FINITE"))
    _insert(connection, "trial_values", "trial_id, objective, value, value_type", values)
    for key in ("status", "message"):
        reasons = zip(failed.index.tolist(), repeat(key), each_distinct(failed[key], json.dumps))
        _insert(connection, "trial_user_attributes", "trial_id, key, value_json", reasons)


def _params(trials: pd.DataFrame) -> Iterator[tuple[int, str, float, str]]:
    as_json = cache(optuna.distributions.distribution_to_json)
    configs = zip(trials.problem_id.tolist(), trials.index.tolist(), named_params(trials), strict=True)
    for _, group in groupby(configs, itemgetter(0)):
        study = [(trial_id, params) for _, trial_id, params in group]
        for name, distribution in distributions_of([params for _, params in study]).items():
            index, text = {choice: n for n, choice in enumerate(distribution.choices)}, as_json(distribution)
            yield from ((trial_id, name, index[params[name]], text) for trial_id, params in study if name in params)
