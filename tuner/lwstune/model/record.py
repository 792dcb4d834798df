"""What passes between a search and the store. It can be pickled, so the two may be on different machines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.problem import Identity
from lwstune.model.result import Finalist, Result, Trial

# In `checks`: the caller gave a reference, which may be another one next time.
REFERENCED = "reference"


class Conclusion(NamedTuple):
    """A result, and how thorough the search behind it was."""

    result: Result
    finalists: tuple[Finalist, ...]
    space: str  # the digest of the space searched
    mode: str  # the mode that ran to its end; empty if a limit cut the search short


@dataclass(frozen=True)
class History:
    """What the store knows before a search."""

    checks: str = ""  # how the outputs of `trials` were judged
    trials: tuple[Trial, ...] = ()
    conclusion: Conclusion | None = None
    superseded: bool = False  # another source or driver has been tuned since
    guesses: tuple[Config, ...] = ()  # winners of stale results, neighbouring shapes and other devices, best first
    bandwidth_known: bool = False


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
