"""`lwstune.study` and `lwstune.importances`: a problem's stored trials, as Optuna sees them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.config import Value
from lwstune.model.result import Status
from lwstune.search.importance import shares_of
from lwstune.search.optuna_import import optuna
from lwstune.search.space import in_order
from lwstune.search.study_search import new_study
from lwstune.search.trial_params import Params, trial_params
from lwstune.store.codec import parse_size
from lwstune.store.file import Database, locate
from lwstune.store.frames import each_distinct
from lwstune.store.tables import Selection, read_tables

if TYPE_CHECKING:
    from lwstune.store.tables import DeviceFilter

_State = optuna.trial.TrialState
# What a study says of its problem, as user attributes.
ABOUT = ["config_id", "device", "driver", "platform", "digest", "kernel"]


def study(config_id: str, db: Database = None, device: DeviceFilter = None) -> optuna.Study:
    """A study in memory that minimizes `time_us`. `device` is a pyopencl device, a name or part of one."""
    about, trials = _stored(config_id, db, device)
    made = new_study("{config_id} on {device}".format_map(about))
    for key in ABOUT:
        made.set_user_attr(key, about[key])
    made.add_trials(_frozen_trials(trials))
    return made


def importances(config_id: str, db: Database = None, device: DeviceFilter = None) -> pd.Series[float]:
    """Each parameter's share in the differences between the trials' times, the largest first."""
    trials = _stored(config_id, db, device)[1].dropna(subset="time_us")
    if not (shares := shares_of(named_params(trials), trials.time_us.tolist())):
        raise InputError(
            f"{config_id} has too few different times ({len(trials)} trials passed) to tell what matters; "
            "tune it with more trials"
        )
    return pd.Series(shares, name="importance").rename_axis("parameter")


def state_of(status: str) -> optuna.trial.TrialState:
    return _State.COMPLETE if status == Status.OK else _State.PRUNED if status == Status.PRUNED else _State.FAIL


def named_params(trials: pd.DataFrame) -> list[Params]:
    """The parameters of stored trials, with as many axes as each problem has. Equal configs share one dict."""

    @cache
    def named(local_size: str, params: str, axes: int) -> Params:
        return trial_params(parse_size(local_size), json.loads(params), axes)

    own_axes = pd.Series(each_distinct(trials.local_size, lambda text: len(parse_size(text) or ())), trials.index)
    axes = own_axes.groupby(trials.problem_id).transform("max")
    return list(map(named, trials.local_size.tolist(), trials.params.tolist(), axes.tolist()))


def distributions_of(trials: Sequence[Params]) -> dict[str, optuna.distributions.CategoricalDistribution]:
    """A parameter's choices are the values that one study has tried."""
    names = dict.fromkeys(name for params in trials for name in params)
    return {name: _distribution(*in_order(params[name] for params in trials if name in params)) for name in names}


@lru_cache(4096, typed=True)
def _distribution(*choices: Value) -> optuna.distributions.CategoricalDistribution:
    return optuna.distributions.CategoricalDistribution(choices)


def _frozen_trials(trials: pd.DataFrame) -> Iterator[optuna.trial.FrozenTrial]:
    named = named_params(trials)
    distributions = distributions_of(named)
    for row, params in zip(trials.to_dict("records"), named, strict=True):
        state = state_of(row["status"])
        frozen = optuna.trial.create_trial(
            state=state,
            value=None if state == _State.FAIL else row["time_us"],
            params=params,
            distributions={name: distributions[name] for name in params},
            user_attrs={key: row[key] for key in ("status", "message")} if state == _State.FAIL else {},
        )
        frozen.datetime_start = frozen.datetime_complete = datetime.fromtimestamp(row["measured_at"])
        yield frozen


def _stored(config_id: str, db: Database, device: DeviceFilter) -> tuple[dict[Any, Any], pd.DataFrame]:
    """The problem with this config_id that was tuned last, and its trials."""
    if not isinstance(config_id, str):
        raise InputError(f"config_id is {config_id!r:.200}; give a string, such as a result's config_id")
    # In a pattern, ? stands for any character, the pattern's own special ones too.
    pattern = config_id.translate(str.maketrans("*[", "??"))
    with read_tables(db, Selection(pattern=pattern).on(device)) as tables:
        trials = tables.trials(samples=False)
        problems = tables.problems[tables.problems.config_id == config_id]
    problems = problems[problems.problem_id.isin(trials.problem_id)]
    if problems.empty:
        place = f"{locate(db)}" + f" for the device {device!r}" * (device is not None)
        raise InputError(f"there are no trials of {config_id!r} in {place}; `lwstune show` shows what is stored")
    if problems.device.nunique() > 1:
        names = ", ".join(map(repr, problems.device.unique()))
        raise InputError(f"{config_id} has trials on several devices; choose one with device=: {names}")
    about = problems.sort_values("updated_at").iloc[-1].to_dict()
    return about, trials[trials.problem_id == about["problem_id"]]
