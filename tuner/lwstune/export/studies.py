"""An Optuna storage with one study for each problem."""

from __future__ import annotations

import json
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import CategoricalDistribution, distribution_to_json

from lwstune.export import Export
from lwstune.export.rows import flat_config
from lwstune.export.target import OPTUNA_EXPORT_ID
from lwstune.model.result import Status

_STATES = {Status.OK: "COMPLETE", Status.PRUNED: "PRUNED"}
_ABOUT = ["config_id", "device", "driver", "platform", "digest", "kernel"]


def as_optuna(trials: pd.DataFrame) -> Export:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "studies.db"
        # Optuna makes its tables, and we fill them: its own calls take milliseconds for each trial.
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
        storage.remove_session()
        storage.engine.dispose()
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"PRAGMA application_id = {int.from_bytes(OPTUNA_EXPORT_ID)}")
            names = _study_names(trials)
            for study_id, group in groupby(trials.itertuples(), key=lambda trial: trial.problem_id):
                _add_study(connection, names[study_id], list(group))
        return path.read_bytes(), []


def _study_names(trials: pd.DataFrame) -> dict[Any, str]:
    problems = list(trials.drop_duplicates("problem_id").itertuples())
    short = [f"{problem.config_id} on {problem.device}" for problem in problems]
    uses = Counter(short)
    return {
        problem.problem_id: name
        if uses[name] == 1
        else f"{name} ({problem.platform}, {problem.driver}, {problem.digest})"
        for problem, name in zip(problems, short, strict=True)
    }


def _add_study(connection: sqlite3.Connection, name: str, trials: Sequence[Any]) -> None:
    def insert(table: str, columns: str, rows: Iterable[tuple[Any, ...]]) -> None:
        connection.executemany(f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})", rows)

    study = trials[0].problem_id
    insert("studies", "study_id, study_name", [(study, name)])
    insert("study_directions", "study_id, direction, objective", [(study, "MINIMIZE", 0)])
    about = [(study, key, json.dumps(getattr(trials[0], key))) for key in _ABOUT]
    insert("study_user_attributes", "study_id, key, value_json", about)
    insert("study_system_attributes", "study_id, key, value_json", [(study, "study:metric_names", '["time_us"]')])

    moments = [trial.measured_at.strftime("%Y-%m-%d %H:%M:%S.%f") for trial in trials]
    insert(
        "trials",
        "trial_id, study_id, number, state, datetime_start, datetime_complete",
        [
            (trial.Index, study, trial.number - 1, _STATES.get(trial.status, "FAIL"), moment, moment)
            for trial, moment in zip(trials, moments, strict=True)
        ],
    )
    timed = [(trial.Index, 0, trial.time_us, "FINITE") for trial in trials if trial.status in _STATES]
    insert("trial_values", "trial_id, objective, value, value_type", timed)
    failed = [trial for trial in trials if trial.status not in _STATES]
    reasons = [(trial.Index, key, json.dumps(getattr(trial, key))) for trial in failed for key in ("status", "message")]
    insert("trial_user_attributes", "trial_id, key, value_json", reasons)

    axes = max(len(trial.local_size or ()) for trial in trials)
    configs = {trial.Index: flat_config(trial.local_size, trial.params, axes) for trial in trials}
    for param in dict.fromkeys(param for config in configs.values() for param in config):
        values = {trial_id: config[param] for trial_id, config in configs.items() if param in config}
        choices = sorted(set(values.values()), key=lambda value: (isinstance(value, str), value))
        index = {choice: number for number, choice in enumerate(choices)}
        distribution = distribution_to_json(CategoricalDistribution(choices))
        rows = [(trial_id, param, index[value], distribution) for trial_id, value in values.items()]
        insert("trial_params", "trial_id, param_name, param_value, distribution_json", rows)
