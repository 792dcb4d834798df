"""Chooses the config of a built-in operator. Each is right for every shape, so they need no rules."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.config import Config
from lwstune.opencl.programs import Programs
from lwstune.runtime.choice import NOTHING_STORED, Choice, Choices, ChoiceSource, within_limits
from lwstune.runtime.results import Results

if TYPE_CHECKING:
    from lwstune.operators.operation import Operation
    from lwstune.operators.self_test import SelfTest


class BuiltinChooser:
    def __init__(self, queue: cl.CommandQueue, programs: Programs, results: Results, choices: Choices) -> None:
        self._queue, self._programs, self._results, self._choices = queue, programs, results, choices
        self._device = programs.device

    def is_known(self, operation: Operation) -> bool:
        return operation.identity.config_id in self._choices.pins or self._exact(operation) is not None

    def choose(self, operation: Operation, reason: str = "") -> Config:
        """`reason` says why there is no exact winner, if that is not just for want of a result."""
        identity, device, fit = operation.identity, self._device, partial(within_limits, self._programs)
        source: ChoiceSource
        if config := self._choices.pinned(operation, device):
            config, source = fit(operation, config), "pinned"
        elif config := self._exact(operation):
            source = "exact"
        else:
            nearest = [each for winners in self._results.winners for each in winners.nearest(identity)]
            borrowed, reason = operation.borrow(nearest, device), reason or NOTHING_STORED
            config, source = (borrowed, "nearest") if borrowed else (operation.default(device), "default")
        if source != "pinned":
            wanted, config = config, self._self_test.passing(operation, config, partial(fit, operation))
            if config != wanted and not self._fits_as(operation, wanted, config):
                source, reason = "default", f"this driver miscompiles {wanted}"
        self._choices.note(identity.config_id, operation, Choice.of(config, source, reason))
        return config

    def _exact(self, operation: Operation) -> Config | None:
        identity = operation.identity
        found = (winners.exact(identity.config_id, identity.digest) for winners in self._results.winners)
        stored = next(filter(None, found), None)
        return operation.adapt(stored.config, self._device) if stored else None

    def _fits_as(self, operation: Operation, wanted: Config, config: Config) -> bool:
        try:
            return within_limits(self._programs, operation, wanted) == config
        except KernelError:
            return False

    @cached_property
    def _self_test(self) -> SelfTest:
        from lwstune.operators.self_test import SelfTest

        return SelfTest(self._queue, self._programs)
