"""Decides which config a problem runs with, and tunes it on request."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, cast

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value
from lwstune.model.device import Device
from lwstune.model.problem import Origin, Problem, shrink
from lwstune.model.result import Result
from lwstune.opencl.programs import Programs, remember
from lwstune.store.file import Database, locate, reading
from lwstune.store.winners import Winners

if TYPE_CHECKING:
    from lwstune.model.options import TuneOptions
    from lwstune.operators.operation import Operation
    from lwstune.tuning.tuner import Tuner

MOST_CHOICES = 65_536


@dataclass(frozen=True)
class Choice:
    """What a problem ran with, and where that came from."""

    local_size: Size | None
    params: Mapping[str, Value]
    source: Literal["exact", "nearest", "default", "pinned"]


@dataclass
class Ambient:
    """What `lwstune run` and `lwstune.install` ask of the program's own runtimes."""

    db: Database = None  # for those that name none
    # Takes the queue, the events to wait for and the tuning itself, which it may skip. It never raises.
    tune_miss: Callable[[cl.CommandQueue, Sequence[cl.Event], Callable[[TuneOptions], object]], None] | None = None


ambient = Ambient()


class Chooser:
    def __init__(self, queue: cl.CommandQueue, db: Database) -> None:
        self.device = Device.of(queue.device)
        self.programs = Programs(queue)
        self.choices: dict[str, Choice] = {}
        self.pins: dict[str, Config] = {}
        self._queue, self._path = queue, locate(db or ambient.db)
        self._winners = Winners(self._path, self.device.key)
        self._digests: dict[str, str] = {}
        self._tuner: Tuner | None = None
        # A file that cannot serve is reported now, and not in the middle of the program's work.
        with reading(self._path):
            pass

    def lookup(self, config_id: str) -> Result | None:
        digest = self._digests.get(config_id)
        return self._winners.exact(config_id, digest) if digest else self._winners.latest(config_id)

    def is_known(self, problem: Problem) -> bool:
        return problem.identity.config_id in self.pins or self._exact(problem) is not None

    def choose(self, problem: Problem) -> Config:
        identity, device = problem.identity, self.device
        source: Literal["exact", "nearest", "default", "pinned"]
        if pinned := self.pins.get(identity.config_id):
            config, source = problem.adapt(pinned, device), "pinned"
            if config is None:
                raise InputError(f"{identity.config_id} cannot run the pinned config {pinned}; pin another")
        elif config := self._exact(problem):
            source = "exact"
        elif config := self._nearest(problem):
            source = "nearest"
        else:
            config, source = problem.default(device), "default"
        config = self._within_limits(problem, config)
        remember(self._digests, identity.config_id, identity.digest, MOST_CHOICES)
        remember(self.choices, identity.config_id, Choice(config.local_size, dict(config.params), source), MOST_CHOICES)
        return config

    def tune(self, problem: Problem, effort: TuneOptions, checks: str = "") -> Result:
        if self._tuner is None:
            if effort.force or self._exact(problem) is None:
                from lwstune.tuning.compile_pool import warm_up

                warm_up(self._queue.device, problem, effort)
            from lwstune.store.store import Store
            from lwstune.tuning.tuner import Tuner

            self._tuner = Tuner(self._queue.device, Store(self._path))
        result = self._tuner.tune(problem, effort, checks)
        remember(self._digests, result.config_id, problem.identity.digest, MOST_CHOICES)
        return result

    def _exact(self, problem: Problem) -> Config | None:
        stored = self._winners.exact(problem.identity.config_id, problem.identity.digest)
        # A user's winner was checked against the default of its time, which may have been mended since.
        if stored and problem.identity.origin != Origin.BUILTIN:
            stored = stored if stored.default.params == problem.default(self.device).params else None
        return problem.adapt(stored.config, self.device) if stored else None

    def _nearest(self, problem: Problem) -> Config | None:
        # Every config of a built-in is right for every shape. Nobody knows that of a user's kernel.
        if problem.identity.origin != Origin.BUILTIN:
            return None
        return cast("Operation", problem).borrow(self._winners.nearest(problem.identity), self.device)

    def _within_limits(self, problem: Problem, config: Config) -> Config:
        """A built kernel may allow smaller groups than its device does."""
        for launch in problem.launches(config, self.device):
            limits = self.programs.limits(launch.variant)
            if not limits.allow(launch.local_size):
                return self._within_limits(problem, shrink(problem, config, self.device, limits.max_group_size))
        return config
