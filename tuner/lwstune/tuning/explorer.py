"""Chooses one problem's next configs: what the sampler asks for, as far as the built kernels allow it."""

from __future__ import annotations

import itertools
import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.model.local_sizes import nearest_first
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.result import Status, Trial
from lwstune.search.candidates import Mask
from lwstune.search.counting import counts_of
from lwstune.search.grid import Codes
from lwstune.search.sampler import Hints
from lwstune.search.study_search import Search
from lwstune.tuning.compile_pool import CompilePool
from lwstune.tuning.trial_runner import TrialRunner

_BATCH_WHEN_BUILT, _BATCH_WHEN_BUILDING, _BATCH_AFTER_A_GUESS = 2, 8, 4
_LONGEST_BATCH = 32  # a batch that is checked ahead is lost if the search is interrupted
_TRIALS_PER_BUILD, _TRIALS_PER_QUICK_BUILD = 10.0, 0.5
# Parameters that kill this many workers, and never pass, are given up at every local size.
_DEATHS = 3
_WIDE_X, _WIDE_GROUP = 64, 256


class Explorer:
    """Stands between the sampler, which knows configs as rows of a table, and the loop that measures them."""

    def __init__(self, runner: TrialRunner, pool: CompilePool, options: TuneOptions) -> None:
        self._runner, self._pool, self._options = runner, pool, options
        self._problem, self._space, self.device = runner.problem, runner.space, runner.device
        limits = runner.limits(runner.default)
        shares_builds = not (pool.all_built or pool.builds_singly)
        self._batch = max(_BATCH_WHEN_BUILDING, pool.compilers) if shares_builds else _BATCH_WHEN_BUILT
        builds_quickly = runner.on_cpu and not pool.builds_singly
        build_cost = _TRIALS_PER_QUICK_BUILD if builds_quickly else _TRIALS_PER_BUILD
        self._hints = Hints(
            self.device.kind,
            limits.preferred_multiple if limits else 1,
            0 if pool.all_built else build_cost,
            hurried=options.mode == Mode.RAPID,
        )
        self._swept: set[int] = set()
        self._group_sizes = np.array([math.prod(size or ()) for size in self._space.local_sizes])

    def holds(self, config: Config) -> bool:
        return self._as_listed(config) in self._space

    @cached_property
    def _search(self) -> Search:
        return Search(self._space, seed=int(self._options.seed), hints=self._hints, sampler=self._options.sampler)

    def set_up(self) -> None:
        """Does the costly part of `begin`, which needs no trial."""
        self._candidates = self._search.candidates

    def begin(self, known: Sequence[Trial], guesses: Iterable[Config]) -> None:
        self.set_up()
        self._deaths: Counter[int] = Counter()
        self._passing: set[int] = set()
        self._told: set[int] = set()
        self._planned: list[int] = []
        self._sweep: deque[int] = deque()
        for trial in known:
            if (row := self._row_of(trial.config)) is not None:
                self.tell(row, trial)
        first = [row for row in map(self._row_of, self._options.first) if row is not None]
        if not self._search.has_own_sampler:
            self._search.guess(first)
            return
        adapted = filter(None, (self._problem.adapt(guess, self.device) for guess in guesses))
        rows = [*first, *(row for row in map(self._row_of, adapted) if row is not None)]
        self._search.guess([*rows, *self._rows_with_new_values(known)])
        if self._runner.on_cpu and rows:
            # A good guess often ends the search after a few trials, and each costs a CPU's driver a compilation.
            self._batch = min(self._batch, _BATCH_AFTER_A_GUESS)
        if self._runner.on_cpu and not rows and len(known) < 2:
            self._planned = list(itertools.islice(self._default_in_wide_groups(), 1))

    @property
    def left(self) -> int:
        """The count of configs that may still be measured; for a large space, an estimate that ends at 0."""
        if not (self._search.running or self._candidates.any_open()):
            return 0
        unknown = 0 if self._candidates.is_complete else max(self._space.census.valid - len(self._candidates), 1)
        return int(np.count_nonzero(self._candidates.open)) + len(self._search.running) + unknown

    def settled(self) -> bool:
        """Whether more trials are unlikely to pay. The first batch cannot tell, as it was chosen without any times."""
        return len(self._told) >= 2 * self._batch and self._search.settled()

    @property
    def guess_holds(self) -> bool:
        """Whether the winner of a similar problem is about as fast as anything found."""
        return self._search.patience.guess_holds

    def suggested(self, most: int) -> list[int]:
        """The sampler's next rows. It names none twice, so those beyond `most` are kept for the next call."""
        self.plan()
        rows, self._planned = self._planned[:most], self._planned[most:]
        return rows

    def plan(self) -> None:
        """Chooses the next batch, even before this one's times are in."""
        self._planned = self._planned or self._search.ask(max(self._batch, self._pool.batch))

    def remaining(self) -> list[int]:
        """A batch of the rows that are left, in the order that needs the fewest builds."""
        if not self._sweep:
            rows = np.array([*self._search.running, *np.flatnonzero(self._candidates.open)], np.intp)
            self._sweep.extend(rows[np.argsort(self._candidates.variants_of(rows), kind="stable")].tolist())
        batch: list[int] = []
        variants: set[int] = set()
        while self._sweep and len(batch) < _LONGEST_BATCH:
            if self._is_left(row := self._sweep[0]):
                variants.add(int(self._candidates.variants_of(row)))
                if len(variants) > max(self._batch, _BATCH_WHEN_BUILDING):
                    break
                batch.append(row)
            self._sweep.popleft()
        self._swept.update(row for row in batch if row not in self._search.running)
        return batch

    def admit(self, rows: Sequence[int]) -> Iterator[tuple[int, Config]]:
        """Builds what the rows need, and gives those that their kernels allow, with their configs."""
        batch = [(row, self._config(row)) for row in rows if self._is_left(row)]
        self._pool.prepare([config for _, config in batch])
        for row, config in batch:
            limits = self._runner.limits(config)
            if limits and not limits.allow(config.local_size):
                reason = f"the built kernel allows at most {limits.max_group_size} work-items in a group"
                self._exclude(row, reason, self._group_sizes > limits.max_group_size)
            elif limits and limits.required and config.local_size:
                required = replace(config, local_size=limits.required[: len(config.local_size)])
                suits = self._problem.adapt(required, self.device) == required
                if suits and self._row_of(required) == row:
                    config = required
                elif self._is_left(row):
                    others = np.array([not suits or size != required.local_size for size in self._space.local_sizes])
                    self._exclude(row, "the kernel's reqd_work_group_size asks for another local size", others)
            if self._is_left(row):
                yield row, config

    def tell(self, row: int, trial: Trial) -> None:
        self._search.tell(row, trial.time_us)
        self._told.add(row)
        variant = int(self._candidates.variants_of(row))
        if trial.passed:
            self._passing.add(variant)
        self._deaths[variant] += trial.status in (Status.CRASH, Status.TIMEOUT)
        if trial.status == Status.BUILD_ERROR:
            self._exclude(row, "these parameters do not build")
        elif self._deaths[variant] >= _DEATHS and variant not in self._passing:
            self._exclude(row, f"these parameters crashed or hung at {_DEATHS} other local sizes")

    def counts(self, trials: Collection[Trial]) -> Counts:
        counts = counts_of(self._candidates, self._told, trials)
        if self._search.has_own_sampler:
            return counts
        reasons = {str(trial.config): self._why_not_sampled(trial.config) for trial in trials}
        return replace(counts, not_sampled={config: reason for config, reason in reasons.items() if reason})

    def _why_not_sampled(self, config: Config) -> str:
        """Says why a config ran although the caller's sampler did not choose it; empty if it did."""
        if config == self._runner.default:
            return ""
        if config in self._options.first:
            return "it is in `first`"
        if (row := self._row_of(config)) in self._search.repaired:
            return "it is the nearest to a proposal that was invalid or already measured"
        return "every config was to be measured" if row in self._swept else ""

    def _as_listed(self, config: Config) -> Config:
        # Where the kernel fixes the local size, the space lists none.
        return replace(config, local_size=()) if () in self._space.local_sizes[:1] else config

    def _row_of(self, config: Config) -> int | None:
        return self._candidates.row_of(self._space.grid.codes(self._as_listed(config)))

    def _is_left(self, row: int) -> bool:
        return bool(self._candidates.open[row]) or row in self._search.running

    def _config(self, row: int) -> Config:
        config = self._problem.adapt(self._space.grid.config(self._candidates.codes[row].tolist()), self.device)
        assert config, "a problem's space holds only configs that suit it"
        return config

    def _exclude(self, row: int, reason: str, local_sizes: Mask | None = None) -> None:
        """Leaves out the configs that share this row's build, at the marked local sizes or at all."""
        grid, columns = self._space.grid, self._candidates.build_columns
        variant = self._candidates.variants_of(row)

        def rule(codes: Codes) -> Mask:
            alike: Mask = grid.keys(codes, columns) == variant
            return alike if local_sizes is None else alike & local_sizes[codes[:, 0]]

        self._search.exclude(rule, reason)

    def _default_in_wide_groups(self) -> Iterator[int]:
        """The default's rows, those with wide groups first: a CPU's compiler vectorises plain code across those."""
        for size in nearest_first(self._space.local_sizes, _WIDE_X, _WIDE_GROUP):
            if (row := self._row_of(replace(self._runner.default, local_size=size))) is not None and self._is_left(row):
                yield row

    def _rows_with_new_values(self, known: Sequence[Trial]) -> Iterator[int]:
        """For a search that goes on, a row for each parameter value that it has not met, beside the best so far."""
        if len(known) < 2:
            return
        best = min(known, key=lambda trial: trial.time_us or math.inf).config
        for column, (name, values) in enumerate(self._space.params.items(), 1):
            met = {trial.config.params.get(name) for trial in known}
            for code, value in enumerate(values):
                rows = np.flatnonzero(self._candidates.codes[:, column] == code) if value not in met else ()
                if len(rows):
                    beside = self._row_of(replace(best, params={**best.params, name: value}))
                    yield int(rows[len(rows) // 2]) if beside is None else beside
