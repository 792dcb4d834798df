"""A runtime's databases: it reads results from all of them, and tunes into the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import pyopencl as cl

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Identity
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.model.result import Result
from lwstune.opencl.programs import remember
from lwstune.runtime.first_check import FirstCheck
from lwstune.store.evidence import covers
from lwstune.store.file import Database, locate, reading
from lwstune.store.winners import StoredResult, Winners
from lwstune.tuning.runtime_settings import runtime_settings

if TYPE_CHECKING:
    from lwstune.model.options import TuneOptions
    from lwstune.model.record import Evidence
    from lwstune.model.result import Trial
    from lwstune.model.size_range import SizeRange
    from lwstune.store.store import Store
    from lwstune.tuning.problem import Problem
    from lwstune.tuning.tuner import Tuner

_MOST_FAMILIES = 1024


class Results:
    def __init__(self, queue: cl.CommandQueue, device: Device, db: Database, shipped: Database) -> None:
        self._queue, self._device, self._path = queue, device, locate(db or runtime_settings.db)
        # A file that cannot serve is reported now, and not in the middle of the program's work.
        with reading(self._path):
            self.own = Winners(self._path, device.key)
        self.first_check = FirstCheck(queue, device, self._path, shipped)
        self._ranges: dict[tuple[str, str], list[tuple[SizeRange, set[str]]]] = {}
        self._held: list[Winners] = []

    @property
    def winners(self) -> list[Winners]:
        """Those of each database, the user's own first."""
        return self._held or [Winners(path, self._device.key) for path in self.first_check.databases]

    @contextmanager
    def held_open(self) -> Iterator[Results]:
        """Gives the same for several queries in a row."""
        with ExitStack() as stack:
            held = copy(self)
            held._held = [stack.enter_context(each.held_open()) for each in self.winners]
            yield held

    def of(self, identity: Identity) -> list[StoredResult]:
        """Gives a problem's results, at whatever values of its scalars, and with whatever local sizes."""
        both = identity, replace(identity, variant=f"{identity.variant} {BOUNDS_CHECKED}".lstrip())
        found = (each for one in both for winners in self.winners for each in winners.results(one))
        return [each for each in found if covers(each.scalars, (), identity.scalars)]

    def latest(self, config_id: str, size: str | None = None) -> Result | None:
        return next(filter(None, (winners.latest(config_id, size) for winners in self.winners)), None)

    def ranges(self, family: str, digest: str) -> list[tuple[SizeRange, set[str]]]:
        """Gives the ranges, newest first. With each come the config_ids whose own results take precedence."""
        if (found := self._ranges.get((family, digest))) is None:
            databases = self.winners
            found = [
                (each, set[str]().union(*(earlier.tuned_since(family, each) for earlier in databases[: number + 1])))
                for number, winners in enumerate(databases)
                for each in winners.ranges(family, digest)
            ]
            remember(self._ranges, (family, digest), found, _MOST_FAMILIES)
        return found

    def save_range(self, size_range: SizeRange) -> None:
        self._store.save_range(self._device, size_range)
        self._ranges = {}

    def tune(self, problem: Problem, options: TuneOptions, checks: str = "") -> Result:
        if "_tuner" not in vars(self) and (options.force or not self.own.results(problem.identity)):
            from lwstune.tuning.compile_pool import warm_up

            warm_up(self._queue.device, problem, options)
        try:
            return self._tuner.tune(problem, options, checks)
        finally:
            self._ranges = {}

    def search(self, problem: Problem, options: TuneOptions, checks: str) -> tuple[Result, Sequence[Evidence]]:
        """Tunes, and also gives the evidence that covers the problem."""
        result, scalars = self.tune(problem, options, checks), problem.identity.scalars
        stored = sorted(self.own.results(problem.identity), key=lambda each: each.scalars != scalars)
        covering = ([e for e in each.evidence if covers(each.scalars, e.fixed_scalars, scalars)] for each in stored)
        return result, next(filter(None, covering), [])

    def examine(
        self, problem: Problem, configs: Sequence[Config], options: TuneOptions, timed: bool, thorough: bool
    ) -> Mapping[Config, Trial]:
        return self._tuner.examine(problem, configs, options, timed, thorough)

    @cached_property
    def _store(self) -> Store:
        from lwstune.store.store import Store

        return Store(self._path)

    @cached_property
    def _tuner(self) -> Tuner:
        from lwstune.tuning.tuner import Tuner

        return Tuner(self._queue.device, self._store)
