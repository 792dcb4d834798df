"""Finds a fast config in few trials. docs/search.md explains the method."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState

from lwstune.errors import InputError, TuningError
from lwstune.model.space import MAX_CONFIGS, Space
from lwstune.search.listed import space_of
from lwstune.search.sampler import ROW, Hints, RowSampler

__all__ = ["Hints", "Search", "search"]

_Config = TypeVar("_Config", bound=Mapping[Any, Any])
_STUDY = "lwstune-search"


def _quiet_study(sampler: RowSampler, storage: InMemoryStorage) -> optuna.Study:
    """Optuna announces each new study. A filter drops ours alone, where a change of level would hit other threads."""

    def is_foreign(record: logging.LogRecord) -> bool:
        return _STUDY not in record.getMessage()

    logger = logging.getLogger(InMemoryStorage.__module__)
    logger.addFilter(is_foreign)
    try:
        return optuna.create_study(
            storage=storage, study_name=_STUDY, sampler=sampler, pruner=optuna.pruners.NopPruner()
        )
    finally:
        logger.removeFilter(is_foreign)


def _checked_time(time: Any) -> float:
    """The time as a float, infinite for a failure."""
    if time is None:
        return math.inf
    try:
        number = None if isinstance(time, str | bytes) else float(time)
    except (TypeError, ValueError):
        number = None
    if number is None or number < 0:
        raise InputError(f"{time!r} is not a time; give a number of 0 or more, or None for a config that failed")
    return math.inf if math.isnan(number) else number


class Search:
    """One search over the rows of a space, driven by ask and tell."""

    def __init__(self, space: Space, *, seed: int, hints: Hints) -> None:
        self._size = len(space)
        for row in hints.first:
            self._check(row)
        self._sampler = RowSampler(space, seed, hints)
        self._storage = InMemoryStorage()
        self._study = _quiet_study(self._sampler, self._storage)
        self._study_id = self._storage.get_study_id_from_name(_STUDY)
        # One spare value, because Optuna skips the sampler when a range has only one.
        self._last = max(self._size - 1, 1)
        # The number of the trial of each row that awaits its time.
        self._running: dict[int, int] = {}

    def _check(self, row: int) -> None:
        if not 0 <= row < self._size:
            raise InputError(f"there is no row {row} in a space of {self._size:,} configs; rows count from 0")

    def ask(self, count: int) -> list[int]:
        """Up to `count` rows that were never asked, told or excluded; none when the space is used up."""
        rows: list[int] = []
        while len(rows) < count and self._sampler.open.any():
            trial = self._study.ask()
            rows.append(trial.suggest_int(ROW, 0, self._last))
            self._running[rows[-1]] = trial.number
        return rows

    def tell(self, row: int, time: float | None) -> None:
        """Records a row's time, or None if it failed. The row need not have been asked; a later time replaces this."""
        self._check(row)
        value = _checked_time(time)
        if row not in self._running:
            self._sampler.observe(int(row), value)
            return
        # What Study.tell does, less its deep copies of the trial.
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, self._running.pop(row))
        state, values = (TrialState.COMPLETE, [value]) if math.isfinite(value) else (TrialState.FAIL, None)
        self._sampler.after_trial(self._study, self._storage.get_trial(trial_id), state, values)
        self._storage.set_trial_state_values(trial_id, state, values)

    def exclude(self, mask: NDArray[np.bool_]) -> None:
        """Rows where `mask` is true will never be asked."""
        if np.shape(mask) != (self._size,):
            raise InputError(f"the mask has shape {np.shape(mask)}; give one bool for each of {self._size:,} rows")
        self._sampler.exclude(mask)

    def settled(self) -> bool:
        """Whether more search is unlikely to gain more than about 1%."""
        return self._sampler.settled()


def search(
    configs: Iterable[_Config], measure: Callable[[_Config], float | None], trials: int = 50, seed: int = 0
) -> _Config:
    """The fastest config found by measuring `trials` distinct ones, or all if there are fewer.

    `measure(config)` returns a time, or None if the config failed.
    """
    if not isinstance(trials, Integral) or trials < 1:
        raise InputError(f"trials is {trials!r}; give a whole number of 1 or more")
    if not isinstance(seed, Integral):
        raise InputError(f"seed is {seed!r}; give a whole number")
    if not isinstance(configs, Iterable) or isinstance(configs, Mapping):
        raise InputError(f"configs is a {type(configs).__name__}; give a list with one dict for each config")
    if not callable(measure):
        raise InputError(f"measure is {measure!r}; give a function that takes a config and returns its time")
    listed = list(itertools.islice(configs, MAX_CONFIGS + 1))
    if not listed:
        raise InputError("there are no configs to search; give at least one, and check the constraints that made them")
    if len(listed) > MAX_CONFIGS:
        raise InputError(f"there are more configs than the limit of {MAX_CONFIGS:,}; list fewer parameter values")
    space, origins = space_of(listed)
    searcher = Search(space, seed=int(seed), hints=Hints())
    times: dict[int, float] = {}
    while len(times) < trials and (rows := searcher.ask(1)):
        times[rows[0]] = _checked_time(measure(listed[origins[rows[0]]]))
        searcher.tell(rows[0], times[rows[0]])
    best = min(times, key=times.__getitem__)
    if math.isinf(times[best]):
        raise TuningError(f"all {len(times)} configs that were measured failed; check `measure`, or allow more trials")
    return listed[int(origins[best])]
