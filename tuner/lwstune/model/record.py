"""What passes between a search and the store. It can be pickled, so the two may be on different machines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lwstune.model.config import Config
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity, Scalar
from lwstune.model.launch import Launch
from lwstune.model.result import Finalist, Result, Trial
from lwstune.model.rule import Rule

# In `checks`: the caller gave a reference, which may be another one next time.
REFERENCED = "reference"
# Ends the variant of a size that was searched for a range with lwstune's own bounds check, which a host lacks.
BOUNDS_CHECKED = "bounds-checked"


class Evidence(NamedTuple):
    """The calls on which a config has been shown to give the default's answer."""

    config: Config
    time_us: float
    launches: tuple[Launch, ...]  # as they were checked, at the problem's own scalars
    fixed_scalars: frozenset[int]  # the numbers of the scalars that must keep their values; the others proved free
    rules: tuple[Rule, ...] = ()  # those for this very size first; none for a built-in operator
    any_size: bool = False  # if it is a rewrite, that agreed with its original at other sizes too


class Conclusion(NamedTuple):
    """A result, and how thorough the search behind it was."""

    result: Result
    finalists: tuple[Finalist, ...]
    space: str  # the digest of the space searched
    mode: str  # the mode that ran to its end; empty if a limit cut the search short
    # The winner's comes first. Any further ones are slower, but beat the default and serve more calls.
    evidence: tuple[Evidence, ...] = ()
    default_digest: str = ""  # `launch_digest` of the default, against which the evidence was gathered


@dataclass(frozen=True)
class History:
    """What the store knows before a search."""

    checks: str = ""  # how the outputs of `trials` were judged
    trials: tuple[Trial, ...] = ()
    conclusion: Conclusion | None = None
    superseded: bool = False  # another source or driver has been tuned since
    guesses: tuple[Config, ...] = ()  # winners of stale results, neighbouring shapes and other devices, best first
    bandwidth_known: bool = False
    scalars: tuple[Scalar, ...] = ()  # at which `trials` and `conclusion` were measured
    # Where there is no conclusion: the history at other scalars, if its winner's evidence covers these too.
    covering: History | None = None
    # Where there is no conclusion: the last one that this device reached under another driver.
    earlier: History | None = None


@dataclass(frozen=True)
class Record:
    """What a search adds, in one transaction."""

    device: Device
    identity: Identity
    checks: str
    trials: tuple[Trial, ...] = ()
    conclusion: Conclusion | None = None
    restart: bool = False  # these trials replace all earlier ones
    copy_gbps: float | None = None


class KernelRun(NamedTuple):
    """All the launches of one kernel in a run of a captured program. The times are their sums."""

    kernel: str
    device: DeviceKey
    launches: int
    default_time_us: float
    time_us: float  # with the winners
    outcome: str  # what won, or the reason for no gain
    config_ids: tuple[str, ...] = ()
    reasons: tuple[tuple[str, str], ...] = ()  # a key for each launch that got no winner, and why it got none


class ProgramRun(NamedTuple):
    """Where a captured program spent its device time. The store keeps the last run of each program on each device."""

    program: str  # without its arguments, which may hold secrets
    started_at: float
    wall_seconds: float
    kernels: tuple[KernelRun, ...]
    comparison: Mapping[str, Any] | None = None  # what `lwstune compare --json` last printed, since that run
