"""Chooses one problem's next configs: what the sampler asks for, as far as the built kernels allow it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.problem import Problem
from lwstune.model.result import Status, Trial
from lwstune.model.space import Space
from lwstune.search.search import Hints, Search
from lwstune.tuning.compile_pool import CompilePool
from lwstune.tuning.trial_runner import TrialRunner

_BATCH_WHEN_BUILT, _BATCH_WHEN_BUILDING = 2, 8
_LONGEST_BATCH = 32  # a batch that is checked ahead is lost if the search is interrupted
_TRIALS_PER_BUILD = {"cpu": 0.5}
_TRIALS_PER_BUILD_ELSEWHERE = 10.0
# Parameters that kill this many workers, and never pass, are given up at every local size.
_DEATHS = 3


class Explorer:
    def __init__(self, problem: Problem, space: Space, device: Device, runner: TrialRunner, pool: CompilePool) -> None:
        self._problem, self._space, self._device, self._runner = problem, space, device, runner
        self._pool, self._all_built = pool, pool.all_built
        self._open = np.ones(len(space), bool)
        self._group_sizes = np.array([math.prod(size) for size in space.local_sizes])[space.codes[:, 0]]
        self._combination = space.combinations
        self._deaths: Counter[int] = Counter()
        self._passing: set[int] = set()
        self._planned: list[int] = []
        self._batch = _BATCH_WHEN_BUILT if pool.all_built else max(_BATCH_WHEN_BUILDING, pool.compilers)

    @property
    def left(self) -> int:
        return int(np.count_nonzero(self._open))

    def row_of(self, config: Config) -> int | None:
        # Where the kernel fixes the local size, the space lists none.
        fixed = self._space.local_sizes[0] == ()
        return self._space.row_of(replace(config, local_size=()) if fixed else config)

    def begin(self, known: Sequence[Trial], guesses: Iterable[Config], preferred_multiple: int, seed: int) -> None:
        adapted = filter(None, (self._problem.adapt(guess, self._device) for guess in guesses))
        first = [row for row in map(self.row_of, adapted) if row is not None]
        cost = _TRIALS_PER_BUILD.get(self._device.kind, _TRIALS_PER_BUILD_ELSEWHERE)
        first = list(dict.fromkeys([*first, *self._rows_with_new_values(known)]))
        hints = Hints(self._device.kind, preferred_multiple, first, 0 if self._all_built else cost)
        self._search = Search(self._space, seed=seed, hints=hints)
        for trial in known:
            if (row := self.row_of(trial.config)) is not None:
                self.tell(row, trial)

    def settled(self) -> bool:
        return self._search.settled()

    def suggested(self, most: int) -> list[int]:
        """The sampler names no row twice, so those beyond `most` are kept for the next call."""
        self.plan()
        rows, self._planned = self._planned[:most], self._planned[most:]
        return rows

    def plan(self) -> None:
        """Chooses the next batch, even before this one's times are in."""
        self._planned = self._planned or self._search.ask(max(self._batch, self._pool.batch))

    def remaining(self) -> list[int]:
        """A batch of the open rows, in the order that needs the fewest builds."""
        rows = np.flatnonzero(self._open)
        combinations = self._combination[rows]
        last = np.unique(combinations)[: max(self._batch, _BATCH_WHEN_BUILDING)][-1]
        return [int(row) for row in rows[combinations <= last][:_LONGEST_BATCH]]

    def admit(self, rows: Sequence[int]) -> Iterator[tuple[int, Config]]:
        """Builds what the rows need, and gives those that their kernels allow, with their configs."""
        batch = list(self._configs(rows))
        self._pool.prepare([config for _, config in batch])
        for row, config in batch:
            limits = self._runner.limits(config)
            if limits and not limits.allow(config.local_size):
                self._exclude(self._alike(row) & (self._group_sizes > limits.max_group_size))
            elif limits and limits.required and config.local_size:
                required = replace(config, local_size=limits.required[: len(config.local_size)])
                if self.row_of(required) == row and self._problem.adapt(required, self._device) == required:
                    config = required
                else:
                    self._exclude(np.arange(len(self._open)) == row)
            if self._open[row]:
                yield row, config

    def tell(self, row: int, trial: Trial) -> None:
        self._open[row] = False
        self._search.tell(row, trial.time_us)
        combination = int(self._combination[row])
        if trial.passed:
            self._passing.add(combination)
        self._deaths[combination] += trial.status in (Status.CRASH, Status.TIMEOUT)
        deadly = self._deaths[combination] >= _DEATHS and combination not in self._passing
        if trial.status == Status.BUILD_ERROR or deadly:
            self._exclude(self._alike(row))

    def _configs(self, rows: Iterable[int]) -> Iterator[tuple[int, Config]]:
        for row in rows:
            config = self._problem.adapt(self._space[row], self._device)
            assert config, "a problem's space holds only configs that suit it"
            yield row, config

    def _alike(self, row: int) -> NDArray[np.bool_]:
        return np.asarray(self._combination == self._combination[row])

    def _exclude(self, mask: NDArray[np.bool_]) -> None:
        self._open &= ~mask
        self._search.exclude(mask)

    def _rows_with_new_values(self, known: Sequence[Trial]) -> Iterator[int]:
        """When a search goes on, each parameter value that it has not met is tried beside the best so far."""
        if len(known) < 2:
            return
        best = min(known, key=lambda trial: trial.time_us or math.inf).config
        for column, (name, values) in enumerate(self._space.params.items(), 1):
            met = {trial.config.params.get(name) for trial in known}
            for code, value in enumerate(values):
                rows = np.flatnonzero(self._space.codes[:, column] == code) if value not in met else ()
                if len(rows):
                    beside = self.row_of(replace(best, params={**best.params, name: value}))
                    yield int(rows[len(rows) // 2]) if beside is None else beside
