"""An Optuna storage with one study for each problem."""

from __future__ import annotations

import sqlite3
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from lwstune.export import Export
from lwstune.export.checksum import database_bytes
from lwstune.search.optuna_import import optuna
from lwstune.search.studies import ABOUT, frozen_trials, study_about

_QUIET_SECONDS = 2.0
_TELLING_APART = (
    ("size",),
    ("platform", "driver", "digest"),
    ("variant", "scalars"),
    ("device_version", "compute_units"),
)


def as_optuna(trials: pd.DataFrame) -> Export:
    return database_bytes(partial(_write_storage, trials)), []


def _write_storage(trials: pd.DataFrame, path: Path) -> None:
    storage = optuna.storages.RDBStorage("sqlite:///draft", engine_kwargs={"creator": partial(_draft, path)})
    problems = trials.drop_duplicates("problem_id")[ABOUT].to_dict("records")
    groups = trials.groupby("problem_id", sort=False)
    try:
        # Optuna takes some milliseconds for each trial. The bar shows only on a terminal.
        with tqdm(total=len(trials), unit=" trials", delay=_QUIET_SECONDS, leave=False, disable=None) as progress:
            for name, about, (_, own) in zip(_study_names(problems), problems, groups, strict=True):
                study = study_about(name, about, storage)
                for trial in frozen_trials(own):
                    study.add_trial(trial)
                    progress.update()
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _draft(path: Path) -> sqlite3.Connection:
    """A connection that does not wait for the disk, since the file is read back at once."""
    connection = sqlite3.connect(path)
    connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
    return connection


def _study_names(problems: list[dict[Any, Any]]) -> list[str]:
    """Each name grows until no other study has it."""
    names = ["{config_id} on {device}".format_map(problem) for problem in problems]
    for columns in _TELLING_APART:
        details = [", ".join(str(problem[name]) for name in columns if problem[name]) for problem in problems]
        kinds = Counter(name for name, _ in set(zip(names, details, strict=True)))
        names = [
            f"{name} ({more})" if kinds[name] > 1 and more else name for name, more in zip(names, details, strict=True)
        ]
    return names
