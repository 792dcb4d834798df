"""What the worker answers, beyond the shared model."""

from __future__ import annotations

from typing import NamedTuple

from lwstune.model.result import Status


class TrialFailed(Exception):
    """A config is bad. With `fatal`, the worker's memory or context cannot be trusted any more."""

    def __init__(self, status: Status, message: str, fatal: bool = False) -> None:
        super().__init__(status, message, fatal)
        self.status, self.message, self.fatal = status, message, fatal


class Baseline(NamedTuple):
    """What the default's first runs showed."""

    time_us: float
    overhead_seconds: float  # of a first launch, in which some drivers compile
    probes: tuple[int | None, ...]  # the arguments for Service.probe, in order


class Timing(NamedTuple):
    samples_us: tuple[float, ...]
    pruned: bool = False
