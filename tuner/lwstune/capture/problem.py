"""A captured launch, as a problem."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lwstune.capture.guard import LARGEST_EXTENT, PROLOGUE, Guard
from lwstune.model.config import Config, Size, size_text
from lwstune.model.device import Device
from lwstune.model.launch import Argument, Launch, Variant, round_up
from lwstune.model.local_sizes import candidates
from lwstune.model.problem import Identity, Origin
from lwstune.model.source import digest_of
from lwstune.model.space import Space, fits

if TYPE_CHECKING:
    from lwstune.model.data import Data

DRIVERS_CHOICE = Config(None, {"guard": 0})

# Extents that are multiples of this have good divisors, and a guard would only cost a build.
_ROUND = 16
_MOST_WASTE = 1.5


@dataclass(frozen=True)
class CapturedLaunch:
    """The fields from `arguments` on are needed only for tuning."""

    variant: Variant
    guard: Guard | None
    size: Size
    in_place: bool  # one buffer is passed twice
    arguments: tuple[Argument, ...] = ()
    offset: Size | None = None
    allocations: tuple[int, ...] = ()
    snapshot: Callable[[], Data] | None = None

    @cached_property
    def identity(self) -> Identity:
        name = self.variant.entry
        digest = digest_of(self.variant.source.digest, name, PROLOGUE)
        # Programs build one kernel with many options, and none of those builds supersedes another.
        config_id = f"{name}_{size_text(self.size)}{'_inplace' * self.in_place}_{digest[:8]}"
        logs = [math.log2(extent) for extent in self.size]
        return Identity(config_id, name, digest, Origin.CAPTURED, (sum(logs), *logs))

    def default(self, device: Device) -> Config:
        return DRIVERS_CHOICE

    def space(self, device: Device) -> Space:
        local_sizes = candidates(self.size, False, device)
        if any(extent % _ROUND for extent in self.size if extent > 1):
            local_sizes += [each for each in candidates(self.size, True, device) if self._waste(each) <= _MOST_WASTE]
        space = Space.of(filter(None, (self.adapt(Config(each), device) for each in local_sizes)))
        waste = np.array([self._waste(each) for each in space.local_sizes], np.float32)
        return replace(space, waste=waste[space.codes[:, 0]])

    def adapt(self, config: Config, device: Device) -> Config | None:
        local_size = config.local_size
        if local_size is None:
            return DRIVERS_CHOICE
        if len(local_size) != len(self.size) or min(local_size) < 1 or not fits(local_size, device):
            return None
        guarded = round_up(self.size, local_size) != self.size
        if guarded and (self.guard is None or max(self.size) > LARGEST_EXTENT):
            return None
        return Config(local_size, {"guard": int(guarded)})

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        variant, arguments = self.variant, self.arguments
        if self.guard and config["guard"]:
            variant, arguments = self.guard.variant(self.size), (*arguments, *self.guard.arguments(self.size))
        return (Launch(variant, round_up(self.size, config.local_size), config.local_size, arguments, self.offset),)

    def data(self) -> Data:
        assert self.snapshot, "a launch that is to be tuned has a snapshot"
        return self.snapshot()

    def _waste(self, local_size: Size) -> float:
        return math.prod(round_up(self.size, local_size)) / math.prod(self.size)
