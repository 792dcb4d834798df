"""One search, as an Optuna study. Whatever the sampler, it asks for no config that is invalid, excluded or known."""

from __future__ import annotations

import copy
import logging
import math
import warnings
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lwstune.errors import InputError
from lwstune.model.options import SAMPLERS
from lwstune.search.candidates import Candidates, Rule
from lwstune.search.optuna_import import optuna
from lwstune.search.repair import Repair
from lwstune.search.sampler import Hints, ModelSampler
from lwstune.search.space import Space
from lwstune.search.stopping import Patience

_State = optuna.trial.TrialState
Sampler = optuna.samplers.BaseSampler
# After this many proposals in a row that cannot be tried, the last is repaired.
_PROPOSALS = 3
_unused_copies: WeakKeyDictionary[Sampler, Sampler] = WeakKeyDictionary()


def new_study(
    name: str, sampler: Sampler | None = None, storage: optuna.storages.BaseStorage | None = None
) -> optuna.Study:
    """Makes a study without Optuna's announcement. A change of the log's level would hit other threads too."""
    storage = storage or optuna.storages.InMemoryStorage()

    def is_foreign(record: logging.LogRecord) -> bool:
        return name not in record.getMessage()

    logger = logging.getLogger(type(storage).__module__)
    logger.addFilter(is_foreign)
    try:
        return optuna.create_study(storage=storage, study_name=name, sampler=sampler, pruner=optuna.pruners.NopPruner())
    finally:
        logger.removeFilter(is_foreign)


def _named(name: str, seed: int) -> Sampler:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler: Sampler = getattr(optuna.samplers, SAMPLERS[name])(seed=seed % 2**32)
    return sampler


def _unused(sampler: Sampler) -> Sampler:
    """Optuna's samplers remember their first study's parameters, so later searches get a copy from before it."""
    with suppress(TypeError):  # it cannot be copied or hashed
        if sampler in _unused_copies:
            return copy.deepcopy(_unused_copies[sampler])
        _unused_copies[sampler] = copy.deepcopy(sampler)
    return sampler


def distribution_of(choices: list[Any]) -> optuna.distributions.BaseDistribution:
    """Evenly spaced whole numbers are a range, which lets a sampler see their order."""
    if len(choices) > 2 and all(type(each) is int and abs(each) < 2**53 for each in choices):
        low, second, *_, high = ordered = [*sorted(choices), max(choices)]
        if len(even := range(low, high + 1, second - low)) == len(choices) and list(even) == ordered[:-1]:
            return optuna.distributions.IntDistribution(low, high, step=second - low)
    return optuna.distributions.CategoricalDistribution(choices)


class Search:
    """Driven by `ask` and `tell`, with the rows of `candidates`."""

    def __init__(
        self, space: Space, *, seed: int = 0, hints: Hints | None = None, sampler: Sampler | str | None = None
    ) -> None:
        hints = hints or Hints()
        self._random = np.random.default_rng(seed % 2**64)
        self.candidates = Candidates(space, self._random)
        self.patience = Patience(space.census.valid, hints.device_kind, hurried=hints.hurried)
        self._model: ModelSampler | None = None
        if sampler is None or (isinstance(sampler, str) and sampler.lower() == "default"):
            sampler = self._model = ModelSampler(self.candidates, self._random, hints, self.patience.used)
            self._distributions = self._model.distributions
        else:
            sampler = _named(sampler.lower(), seed) if isinstance(sampler, str) else _unused(sampler)
            self._distributions = {name: distribution_of(each) for name, each in self.candidates.naming.choices.items()}
        self.study = new_study("lwstune-search", sampler)
        # Samplers learn nothing from a failed trial, but take a pruned one for a poor one.
        self._failed = _State.FAIL if self._model else _State.PRUNED
        self._guesses: deque[int] = deque()
        self._guessed: set[int] = set()
        # The trial of each row that awaits its time, and the times that the study has yet to hear of.
        self.running: dict[int, optuna.Trial] = {}
        self._unasked: list[tuple[int, float]] = []
        self.sampler_is_done = False
        self.repaired: set[int] = set()  # rows that stand in for proposals that could not be tried

    @property
    def has_own_sampler(self) -> bool:
        return self._model is not None

    def guess(self, rows: Iterable[int]) -> None:
        """These rows are asked first, in order."""
        self._guesses.extend(rows)
        self._guessed.update(self._guesses)
        if self._model and self._guesses:
            self._model.stay_near(self._guesses[0])

    def ask(self, count: int) -> list[int]:
        """Up to `count` rows that were never asked, told or excluded; none when the space is used up."""
        for row, time in self._unasked:
            self.study.add_trial(
                optuna.trial.create_trial(
                    state=_State.COMPLETE if math.isfinite(time) else self._failed,
                    value=time if math.isfinite(time) else None,
                    params=self.candidates.params_of(row),
                    distributions=self._distributions,
                )
            )
        self._unasked.clear()
        rows: list[int] = []
        while len(rows) < count and self.candidates.any_open() and (asked := self._next()):
            row, self.running[asked[0]] = asked
            self.candidates.open[row] = False
            rows.append(row)
        return rows

    def tell(self, row: int, time: float | None) -> None:
        """Records a row's time, or None if it failed. The row need not have been asked; a later time replaces this."""
        time = math.inf if time is None else time
        self.candidates.open[row] = False
        self.patience.add(time, asked=row in self.running, guessed=row in self._guessed)
        if row not in self.running:
            self._unasked.append((row, time))
        elif math.isfinite(time):
            self._end(self.running.pop(row), _State.COMPLETE, time)
        else:
            self._end(self.running.pop(row), self._failed)

    def exclude(self, rule: Rule, reason: str) -> None:
        """Configs that the rule picks will never be asked, and those that were asked no longer await a time."""
        self.candidates.exclude(rule, reason)
        rows = np.array(list(self.running), np.intp)
        for row in rows[rule(self.candidates.codes[rows])].tolist():
            self._end(self.running.pop(row), _State.PRUNED)

    def settled(self) -> bool:
        """Whether more search is unlikely to gain more than about 1%."""
        guessing = any(self.candidates.open[row] for row in self._guesses)
        return (not guessing and self.patience.used() >= 1) or not self.candidates.any_open()

    def _next(self) -> tuple[int, optuna.Trial] | None:
        while self._guesses:
            if self.candidates.open[row := self._guesses.popleft()]:
                return self._enqueued(row)
        for _ in range(_PROPOSALS):
            if self.sampler_is_done:
                return None
            trial, params = self._proposal()
            if (found := self.candidates.row_with(params)) is not None and self.candidates.open[found]:
                return found, trial
            self._end(trial, _State.FAIL)
        self.repaired.add(row := self._repair.nearest_open(params))
        return self._enqueued(row)

    def _proposal(self) -> tuple[optuna.Trial, dict[str, Any]]:
        if self._model:
            trial = self.study.ask(self._distributions)
            # Optuna consults no sampler where there is nothing to choose.
            return trial, self._model.proposal or trial.params
        try:
            trial = self.study.ask(self._distributions)
        except (ValueError, ImportError) as error:
            names = ", ".join(self._distributions)
            raise InputError(f"{type(self.study.sampler).__name__} cannot choose {names}: {error}") from error
        self._repair.note(params := trial.params)
        return trial, params

    def _enqueued(self, row: int) -> tuple[int, optuna.Trial]:
        self.study.enqueue_trial(self.candidates.params_of(row))
        return row, self.study.ask(self._distributions)

    def _end(self, trial: optuna.Trial, state: optuna.trial.TrialState, time: float | None = None) -> None:
        try:
            self.study.tell(trial, time, state)
        except RuntimeError as error:
            # A sampler that has been through its whole grid calls Study.stop, which raises outside Study.optimize.
            if "Study.stop" not in str(error):
                raise
            self.sampler_is_done = True

    @cached_property
    def _repair(self) -> Repair:
        return Repair(self.candidates, self._random)
