"""`lwstune.study` and `lwstune.importances`: a problem's stored trials, as Optuna sees them."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.config import Value
from lwstune.model.result import Status
from lwstune.search.importance import shares_of
from lwstune.search.optuna_import import optuna
from lwstune.search.space import in_order
from lwstune.search.study_search import new_study
from lwstune.search.trial_params import Params, axes_of, trial_params, without_copies
from lwstune.store.codec import parse_size
from lwstune.store.file import Database, locate
from lwstune.store.frames import each_distinct
from lwstune.store.listing import wanted_size
from lwstune.store.tables import Selection, read_tables

if TYPE_CHECKING:
    from lwstune.store.tables import DeviceFilter

_State = optuna.trial.TrialState
# What a study says of its problem, as user attributes.
ABOUT = [
    *("config_id", "device", "driver", "platform", "digest", "kernel"),
    *("size", "variant", "scalars", "device_version", "compute_units"),
]
_LOST = "it seemed as fast as the winner in the search, but did not win the final round"


def study(
    config_id: str,
    db: Database = None,
    device: DeviceFilter = None,
    *,
    size: int | Sequence[int] | None = None,
    problem_id: int | None = None,
) -> optuna.Study:
    """A study in memory that minimizes `time_us`, and whose best trial is the winner.

    `device` is a pyopencl device, a name or part of one. It, `size` and `problem_id` choose among a config_id's.
    """
    about, trials = _stored(config_id, db, Selection(size=wanted_size(size)).on(device), problem_id)
    made = study_about("{config_id} on {device}".format_map(about), about)
    made.add_trials(frozen_trials(trials))
    return made


def importances(
    config_id: str,
    db: Database = None,
    device: DeviceFilter = None,
    *,
    size: int | Sequence[int] | None = None,
    problem_id: int | None = None,
) -> pd.Series[float]:
    """Each varied parameter's share in the differences between the trials' times, and the `unexplained` rest."""
    _, trials = _stored(config_id, db, Selection(size=wanted_size(size)).on(device), problem_id)
    trials = trials.dropna(subset="time_us")
    if not (shares := shares_of(_params_of(trials), trials.time_us.tolist())):
        raise InputError(
            f"{config_id} has too few different times ({len(trials)} trials passed) to tell what matters; "
            "tune it with more trials"
        )
    return pd.Series(shares, name="importance").rename_axis("parameter")


def study_about(
    name: str, about: Mapping[Any, Any], storage: optuna.storages.BaseStorage | None = None
) -> optuna.Study:
    """An empty study that describes its problem."""
    made = new_study(name, storage=storage)
    for key in ABOUT:
        made.set_user_attr(key, about[key])
    if storage:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            made.set_metric_names(["time_us"])
    return made


def frozen_trials(trials: pd.DataFrame) -> Iterator[optuna.trial.FrozenTrial]:
    """One problem's stored trials. Those that only seemed to match the winner count as pruned."""
    named, winner_us = _params_of(trials), trials.time_us[trials.winner].min()
    names = dict.fromkeys(name for params in named for name in params)
    distributions = {name: _distribution(*in_order(each[name] for each in named if name in each)) for name in names}
    for row, params in zip(trials.to_dict("records"), named, strict=True):
        state, attributes = _State.COMPLETE, {}
        if row["status"] not in (Status.OK, Status.PRUNED):
            state, attributes = _State.FAIL, {key: row[key] for key in ("status", "message")}
        elif not row["winner"] and row["time_us"] <= winner_us:
            state, attributes = _State.PRUNED, {"message": _LOST}
        elif not row["winner"] and row["status"] == Status.PRUNED:
            state = _State.PRUNED
        frozen = optuna.trial.create_trial(
            state=state,
            value=None if state == _State.FAIL else row["time_us"],
            params=params,
            distributions={name: distributions[name] for name in params},
            user_attrs=attributes,
        )
        at = row["measured_at"]
        frozen.datetime_start = frozen.datetime_complete = datetime.fromtimestamp(
            at.timestamp() if isinstance(at, pd.Timestamp) else at
        )
        yield frozen


def _params_of(trials: pd.DataFrame) -> list[Params]:
    """The parameters of one problem's stored trials."""
    sizes = each_distinct(trials.local_size, parse_size)
    axes = axes_of(sizes)
    configs = zip(sizes, each_distinct(trials.params, json.loads), strict=True)
    return without_copies([trial_params(size, params, axes) for size, params in configs])


@lru_cache(4096, typed=True)
def _distribution(*choices: Value) -> optuna.distributions.CategoricalDistribution:
    return optuna.distributions.CategoricalDistribution(choices)


def _stored(
    config_id: str, db: Database, selection: Selection, problem_id: int | None
) -> tuple[dict[Any, Any], pd.DataFrame]:
    """The selected problem with this config_id that was tuned last, and its trials."""
    if not isinstance(config_id, str):
        raise InputError(f"config_id is {config_id!r:.200}; give a string, such as a result's config_id")
    # In a pattern, ? stands for any character, the pattern's own special ones too.
    with read_tables(db, replace(selection, pattern=config_id.translate(str.maketrans("*[", "??")))) as tables:
        trials = tables.trials(samples=False)
        problems = tables.problems[tables.problems.config_id == config_id]
    problems = problems[problems.problem_id.isin(trials.problem_id)]
    if problem_id is not None:
        problems = problems[problems.problem_id == problem_id]
    if problems.empty:
        wanted = {**vars(selection), "problem_id": problem_id}
        choice = "".join(f" with the {name} {value!r}" for name, value in wanted.items() if value is not None)
        raise InputError(f"there are no trials of {config_id!r} in {locate(db)}{choice}; `lwstune show` lists them")
    if problems.device.nunique() > 1:
        names = ", ".join(map(repr, problems.device.unique()))
        raise InputError(f"{config_id} has trials on several devices; choose one with device=: {names}")
    about = problems.sort_values("updated_at").iloc[-1:].to_dict("records")[0]
    if len(problems.drop_duplicates(["size", "variant", "scalars"])) > 1:
        sizes = list(filter(None, problems["size"].unique()))
        remedy = f"choose with size=, among {', '.join(sizes)}" if len(sizes) > 1 else "choose with problem_id="
        warnings.warn(f"{config_id} names several problems, and this is the last one tuned; {remedy}", stacklevel=3)
    return about, trials[trials.problem_id == about["problem_id"]]
