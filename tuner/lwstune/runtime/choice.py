"""The record of what ran for a problem, and why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value
from lwstune.model.device import Device
from lwstune.opencl.programs import Programs, remember
from lwstune.tuning.problem import shrink

if TYPE_CHECKING:
    from lwstune.tuning.problem import Problem

ChoiceSource = Literal["exact", "range", "nearest", "default", "pinned"]

NOTHING_STORED = "no result is stored for this call, source and device"

_MOST_CHOICES, _MOST_PROBLEMS = 65_536, 4096


@dataclass(frozen=True)
class Choice:
    """What a problem last ran with, and where that came from. `reason` says why it was no exact winner."""

    local_size: Size | None
    params: Mapping[str, Value]
    source: ChoiceSource
    reason: str = ""

    @classmethod
    def of(cls, config: Config, source: ChoiceSource, reason: str = "") -> Choice:
        return cls(config.local_size, dict(config.params), source, reason)


class Choices:
    """By config_id: what last ran, the problem that was last met, and the config that the user has pinned."""

    def __init__(self) -> None:
        self.last: dict[str, Choice] = {}
        self.problems: dict[str, Problem] = {}
        self.pins: dict[str, Config] = {}

    def note(self, config_id: str, problem: Problem | None, choice: Choice | None = None) -> None:
        if problem:
            remember(self.problems, config_id, problem, _MOST_PROBLEMS)
        if choice:
            remember(self.last, config_id, choice, _MOST_CHOICES)

    def pinned(self, problem: Problem, device: Device) -> Config | None:
        if not self.pins or (config_id := problem.identity.config_id) not in self.pins:
            return None
        if (config := problem.adapt(self.pins[config_id], device)) is None:
            raise InputError(f"{config_id} cannot run the pinned config {self.pins[config_id]}; pin another")
        return config


def within_limits(programs: Programs, problem: Problem, config: Config) -> Config:
    """Shrinks the config's groups until its built kernels allow them, which may be less than their device does."""
    for launch in problem.launches(config, programs.device):
        limits = programs.limits(launch.variant)
        if not limits.allow(launch.local_size):
            return within_limits(programs, problem, shrink(problem, config, programs.device, limits.max_group_size))
    return config
