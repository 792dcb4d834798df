"""What tuning finds out: trials and results. Times are in microseconds."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from lwstune.model.choices import config_text
from lwstune.model.config import Config, Size, Value
from lwstune.model.counts import Counts as Counts


class Status(StrEnum):
    OK = "ok"
    PRUNED = "pruned"  # right, but so slow that one sample was enough
    WRONG = "wrong"
    OUT_OF_BOUNDS = "out_of_bounds"
    UNREACHED = "unreached"  # a rewrite, some of whose float operations no check could reach
    BUILD_ERROR = "build_error"
    LAUNCH_ERROR = "launch_error"
    CRASH = "crash"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Trial:
    config: Config
    status: Status
    samples_us: tuple[float, ...] = ()
    message: str = ""
    measured_at: float = field(default_factory=time.time, compare=False)
    build_seconds: float | None = field(default=None, compare=False)
    local_memory: int | None = field(default=None, compare=False)  # bytes for each work-group

    @property
    def passed(self) -> bool:
        return self.status in (Status.OK, Status.PRUNED)

    @property
    def time_us(self) -> float | None:
        """The lower median, so that one slow sample in two does not count."""
        return sorted(self.samples_us)[(len(self.samples_us) - 1) // 2] if self.passed else None


class Finalist(NamedTuple):
    config: Config
    samples_us: tuple[float, ...]


@dataclass(frozen=True)
class Result:
    """A problem's winning config on one device. `trials` counts those that the call which returned it ran."""

    config_id: str
    config: Config
    time_us: float
    default: Config
    default_time_us: float
    trials: int = 0
    counts: Counts = field(default_factory=Counts, compare=False, repr=False)

    @property
    def local_size(self) -> Size | None:
        return self.config.local_size

    @property
    def params(self) -> Mapping[str, Value]:
        return dict(self.config.params)

    @property
    def speedup(self) -> float:
        return self.default_time_us / self.time_us

    @property
    def headline(self) -> str:
        return f"{self.config_id}: {config_text(self.config)}, {self.time_us:.1f} us, {self.speedup:.2f}x the default"

    def __str__(self) -> str:
        details = [f"configs: {self.counts}", *self.counts.notes()] if self.counts else []
        return "\n  ".join([self.headline, *details])
