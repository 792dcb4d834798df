"""Decides which configs a problem may run with, and tunes it on request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError, KernelError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Identity
from lwstune.model.result import Result
from lwstune.opencl.programs import Programs, remember
from lwstune.runtime.offers import NO_EVIDENCE, NOTHING_STORED, OTHER_LAUNCH, Choice, ChoiceSource, Offer, Offers
from lwstune.store.evidence import covers
from lwstune.store.file import Database, locate, reading
from lwstune.store.winners import Winners
from lwstune.tuning.ambient import ambient
from lwstune.tuning.coverage import still_checked
from lwstune.tuning.problem import Problem, shrink

if TYPE_CHECKING:
    from lwstune.model.options import TuneOptions
    from lwstune.model.record import Evidence
    from lwstune.model.result import Trial
    from lwstune.operators.operation import Operation
    from lwstune.operators.self_test import SelfTest
    from lwstune.problems.posed import Posed
    from lwstune.runtime.ranges import Ranges
    from lwstune.store.store import Store
    from lwstune.tuning.tuner import Tuner

MOST_CHOICES = 65_536


class Chooser:
    def __init__(self, queue: cl.CommandQueue, db: Database) -> None:
        self.programs = Programs(queue)
        self.device: Device = self.programs.device
        self.choices: dict[str, Choice] = {}
        self.pins: dict[str, Config] = {}
        self.path = locate(db or ambient.db)
        self.winners = Winners(self.path, self.device.key)
        self._queue = queue
        self._met: dict[str, Identity] = {}
        # A file that cannot serve is reported now, and not in the middle of the program's work.
        with reading(self.path):
            pass

    def lookup(self, config_id: str) -> Result | None:
        if (identity := self._met.get(config_id)) is None:
            return self.winners.latest(config_id)
        stored = sorted(self.winners.results(identity), key=lambda each: each.scalars != identity.scalars)
        return stored[0].result if stored else None

    def note(self, identity: Identity, config: Config, source: ChoiceSource, reason: str = "") -> Choice:
        remember(self._met, identity.config_id, identity, MOST_CHOICES)
        choice = Choice(config.local_size, dict(config.params), source, reason)
        return remember(self.choices, identity.config_id, choice, MOST_CHOICES)

    def is_known(self, operation: Operation) -> bool:
        return operation.identity.config_id in self.pins or self._exact(operation) is not None

    def choose(self, operation: Operation) -> Config:
        """Every config of a built-in is right for every shape, so it needs no evidence."""
        identity, device, reason = operation.identity, self.device, ""
        source: ChoiceSource
        if config := self._pinned(operation):
            source = "pinned"
        elif config := self._exact(operation):
            source = "exact"
        elif config := operation.borrow(self.winners.nearest(identity), device):
            source, reason = "nearest", NOTHING_STORED
        else:
            config, source, reason = operation.default(device), "default", NOTHING_STORED
        if source == "pinned":
            config = self.within_limits(operation, config)
        else:
            wanted, config = config, self._self_test.passing(operation, config, partial(self.within_limits, operation))
            if config != wanted and not self._fits_as(operation, wanted, config):
                source, reason = "default", f"this driver miscompiles {wanted}"
        self.note(identity, config, source, reason)
        return config

    def offers(self, problem: Posed) -> Offers:
        """For a user's kernel or pipeline."""
        if pinned := self._pinned(problem):
            return Offers([], Offer(pinned, "pinned"))
        in_range, reason, outdated = self.ranges.offers(problem)
        if in_range and not outdated:
            return Offers(in_range, Offer(problem.default(self.device), "default", reason))
        exact, fallback, results = self._exact_offers(problem)
        if not (results or in_range):
            from lwstune.runtime.neighbours import borrowed

            in_range = list(filter(None, [borrowed(problem, fallback.config, self.winners, self.device)]))
        return Offers(
            exact + in_range, fallback._replace(reason=reason) if reason and not results else fallback, results
        )

    def _exact_offers(self, problem: Posed) -> Offers:
        """The stored configs whose evidence is about the problem's launches as they are now."""
        identity, device = problem.identity, self.device
        results = [each for each in self.winners.results(identity) if covers(each.scalars, (), identity.scalars)]
        at_own_scalars, winners, others = list[Offer](), list[Offer](), list[Offer]()
        for _, scalars, evidence, default_digest in results:
            checked = problem if scalars == identity.scalars else problem.with_scalars(scalars)
            for rank, each in enumerate(evidence):
                if config := still_checked(checked, device, each, default_digest, partial(self.within_limits, checked)):
                    offer = Offer(config, "exact", "", scalars, each.fixed_scalars)
                    if rank:
                        others.append(
                            offer._replace(reason="the winner was not checked for this call, and a slower finalist was")
                        )
                        continue
                    winners.append(offer)
                    if len(results) > 1:
                        at_own_scalars.append(offer._replace(fixed=frozenset(scalar.number for scalar in scalars)))
        if winners:
            reason = _only_at(winners[0]) if winners[0].fixed else OTHER_LAUNCH
        elif any(each.evidence for each in results):
            reason = OTHER_LAUNCH
        else:
            reason = NO_EVIDENCE if results or self.winners.latest(identity.config_id) else NOTHING_STORED
        fallback = Offer(problem.default(device), "default", reason)
        return Offers([*at_own_scalars, *winners, *others], fallback, len(results))

    def tune(self, problem: Problem, options: TuneOptions, checks: str = "") -> Result:
        if "_tuner" not in vars(self) and (options.force or not self.winners.results(problem.identity)):
            from lwstune.tuning.compile_pool import warm_up

            warm_up(self._queue.device, problem, options)
        try:
            result = self._tuner.tune(problem, options, checks)
        finally:
            self.forget_ranges()
        remember(self._met, result.config_id, problem.identity, MOST_CHOICES)
        return result

    def search(self, problem: Problem, options: TuneOptions, checks: str) -> tuple[Result, Sequence[Evidence]]:
        """Tunes, and also gives the evidence that covers the problem."""
        result = self.tune(problem, options, checks)
        scalars = problem.identity.scalars
        stored = sorted(self.winners.results(problem.identity), key=lambda each: each.scalars != scalars)
        covering = ([e for e in each.evidence if covers(each.scalars, e.fixed_scalars, scalars)] for each in stored)
        return result, next(filter(None, covering), [])

    def examine(
        self, problem: Problem, configs: Sequence[Config], options: TuneOptions, timed: bool, thorough: bool
    ) -> Mapping[Config, Trial]:
        return self._tuner.examine(problem, configs, options, timed, thorough)

    def measure(self, problem: Problem, config: Config, options: TuneOptions) -> Trial:
        from lwstune.tuning.tuner import measure

        return measure(self._queue.device, problem, config, options)

    def forget_ranges(self) -> None:
        vars(self).pop("ranges", None)

    @cached_property
    def store(self) -> Store:
        from lwstune.store.store import Store

        return Store(self.path)

    @cached_property
    def _tuner(self) -> Tuner:
        from lwstune.tuning.tuner import Tuner

        return Tuner(self._queue.device, self.store)

    @cached_property
    def ranges(self) -> Ranges:
        from lwstune.runtime.ranges import Ranges

        return Ranges(self.winners, self.device)

    def within_limits(self, problem: Problem, config: Config) -> Config:
        """A built kernel may allow smaller groups than its device does."""
        for launch in problem.launches(config, self.device):
            limits = self.programs.limits(launch.variant)
            if not limits.allow(launch.local_size):
                return self.within_limits(problem, shrink(problem, config, self.device, limits.max_group_size))
        return config

    def _fits_as(self, operation: Operation, wanted: Config, config: Config) -> bool:
        try:
            return self.within_limits(operation, wanted) == config
        except KernelError:
            return False

    @cached_property
    def _self_test(self) -> SelfTest:
        from lwstune.operators.self_test import SelfTest

        return SelfTest(self._queue, self.programs)

    def _pinned(self, problem: Problem) -> Config | None:
        if not self.pins or (config_id := problem.identity.config_id) not in self.pins:
            return None
        if (config := problem.adapt(self.pins[config_id], self.device)) is None:
            raise InputError(f"{config_id} cannot run the pinned config {self.pins[config_id]}; pin another")
        return config

    def _exact(self, operation: Operation) -> Config | None:
        stored = self.winners.exact(operation.identity.config_id, operation.identity.digest)
        return operation.adapt(stored.config, self.device) if stored else None


def _only_at(offer: Offer) -> str:
    values = [
        f"argument {number} = {np.frombuffer(value, dtype)[0] if dtype else '0x' + value.hex()}"
        for number, dtype, value in offer.checked_at
        if number in offer.fixed
    ]
    return f"the stored winner has been shown to be right only with {' and '.join(values)}; tune at this call's scalars"
