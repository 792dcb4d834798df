"""How hard to search."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from importlib.util import find_spec
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from lwstune.errors import InputError
from lwstune.model.config import Config, given_config

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

# The class in `optuna.samplers` for each name; "default" is lwstune's own.
SAMPLERS = {
    "default": "",
    "tpe": "TPESampler",
    "random": "RandomSampler",
    "nsga2": "NSGAIISampler",
    "qmc": "QMCSampler",
    "gp": "GPSampler",
}
_NEEDS = {"gp": "torch", "qmc": "scipy"}


class Mode(StrEnum):
    RAPID = "rapid"
    NORMAL = "normal"
    EXHAUSTIVE = "exhaustive"


# Stored in place of a mode where only a few given configs were tried.
CONFIRMED = "confirmed"

_MOST_TRIALS = {Mode.RAPID: 48, Mode.NORMAL: 200, Mode.EXHAUSTIVE: sys.maxsize}


@dataclass(frozen=True)
class TuneOptions:
    """`trials` replaces the mode's own rule for stopping. `budget` is seconds for a problem, `timeout` for a launch."""

    mode: str = Mode.NORMAL
    trials: int | None = None
    budget: float | None = None
    timeout: float | None = None
    seed: int = 0
    force: bool = False
    sampler: BaseSampler | str | None = None
    first: Sequence[Config] = ()  # tried right after the default
    cold: bool = False  # the device's cache is emptied before each timing
    only_first: bool = False  # there is no search, and those of `first` that cannot run here are passed over
    regroups: bool = (
        False  # with `only_first`: their parameters also run in the groups that such a device usually likes
    )

    def __post_init__(self) -> None:
        if not isinstance(self.first, list | tuple):
            raise InputError(f"first is {self.first!r:.200}; give a list of lwstune.Config")
        object.__setattr__(self, "first", tuple(map(given_config, self.first)))
        if self.mode not in list(Mode):
            raise InputError(f"there is no mode {self.mode!r}; choose rapid, normal or exhaustive")
        _require("trials", self.trials, Integral, "a whole number of 1 or more")
        _require("budget", self.budget, Real, "a number of seconds above 0")
        _require("timeout", self.timeout, Real, "a number of seconds above 0")
        if not isinstance(self.seed, Integral):
            raise InputError(f"seed is {self.seed!r}; give a whole number")
        require_sampler(self.sampler)

    @property
    def most_trials(self) -> int:
        return self.trials or _MOST_TRIALS[Mode(self.mode)]

    @property
    def stops_early(self) -> bool:
        """Whether the search itself decides when it has seen enough."""
        return self.trials is None and self.mode != Mode.EXHAUSTIVE

    def is_covered_by(self, finished_mode: str) -> bool:
        order: list[str] = list(Mode)
        return finished_mode in order[order.index(self.mode) :]


def require_sampler(sampler: object) -> None:
    # Whoever has made a sampler has imported Optuna, which is too slow to import just for this check.
    kind = getattr(sys.modules.get("optuna.samplers"), "BaseSampler", ())
    if not (sampler is None or isinstance(sampler, kind) or (isinstance(sampler, str) and sampler.lower() in SAMPLERS)):
        raise InputError(
            f"sampler is {sampler!r}; give an Optuna sampler, such as TPESampler(), or one of {', '.join(SAMPLERS)}"
        )
    if isinstance(sampler, str) and (package := _NEEDS.get(sampler.lower())) and not find_spec(package):
        raise InputError(f"the sampler {sampler} needs the package {package}; install it, or choose another sampler")


def _require(name: str, value: Any, kind: type, remedy: str) -> None:
    if value is not None and not (isinstance(value, kind) and 0 < value < math.inf):  # type: ignore[operator]
        raise InputError(f"{name} is {value!r}; give {remedy}")
