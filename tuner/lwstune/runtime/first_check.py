"""At a problem's first launch, checks on this device what other devices and drivers found to be fast."""

from __future__ import annotations

import logging
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from lwstune.errors import DeviceError, Error, InputError, StoreError
from lwstune.model.device import Device
from lwstune.model.identity import Identity
from lwstune.model.options import TuneOptions
from lwstune.store.file import Database, locate, reading
from lwstune.store.promising import Advice, advice_for, advisors

if TYPE_CHECKING:
    from lwstune.tuning.problem import Problem
    from lwstune.tuning.tuner import Tuner

# Takes the configs to try, and as keywords how to judge outputs. Gives the problem with its data, and its `checks`.
Tunable = Callable[..., tuple["Problem", str]]

# A program may meet new sizes or scalars without end. So beyond the first few of a kernel, those that nobody tuned
# are checked only while checks have taken a small part of its time.
_FREE_CHECKS, _TIME_SHARE = 8, 0.1
POSTPONED = "checking other devices' winners at new sizes and scalars has taken its share of the time for now"

_log = logging.getLogger("lwstune")


class FirstCheck:
    """Its verdicts are ordinary results. They go to the user's database, or to one that ends with the process."""

    def __init__(self, queue: cl.CommandQueue, device: Device, own: Path, shipped: Database) -> None:
        self._queue, self._device, self._own = queue, device, own
        self.shipped = None if shipped is None else _shipped_path(shipped, own)
        self._advisors = advisors(device, own, self.shipped)
        self._checked: set[Identity] = set()
        self._counts: Counter[str] = Counter()
        self._started, self._seconds = time.monotonic(), 0.0
        # A frozen program's executable would start the program again, and not a worker.
        self._obstacle = "the program is frozen" if getattr(sys, "frozen", False) or not sys.executable else ""

    @property
    def has_advisors(self) -> bool:
        return bool(self._advisors)

    @property
    def databases(self) -> list[Path]:
        """Those whose results for this device and driver may launch, in order of priority."""
        return [path for path in (self._own, _stand_ins.get(self._own), self.shipped) if path]

    @property
    def affordable_at(self) -> float:
        """The time on the monotonic clock from which a check that was postponed can run."""
        return self._started + self._seconds / _TIME_SHARE

    def run(self, identity: Identity, tunable: Tunable, wait_for: Sequence[cl.Event] = ()) -> str:
        """Stores a verdict if other results suggest any config. Gives the reason if that fails, and never raises."""
        if identity in self._checked or not (advice := advice_for(identity, self._device.key, self._advisors)):
            return ""
        start = time.monotonic()
        if not (advice.is_same_call or self._counts[identity.family] < _FREE_CHECKS or start >= self.affordable_at):
            return POSTPONED
        obstacle = self._obstacle or self._check(identity, advice, tunable, wait_for)
        self._seconds += time.monotonic() - start
        return obstacle and f"the winners of {advice.closest.name} could not be checked here: {obstacle}"

    def _check(self, identity: Identity, advice: Advice, tunable: Tunable, wait_for: Sequence[cl.Event]) -> str:
        from lwstune.opencl.waiting import settle
        from lwstune.tuning.compile_pool import warm_up

        # The caller's own work would disturb the timings, and may write the arguments.
        if not settle(self._queue, wait_for):
            return "the launch waits for a user event"
        self._checked.add(identity)
        self._counts[identity.family] += not advice.is_same_call
        words = advice.checks.split()
        options = TuneOptions(
            first=advice.configs, cold="cold" in words, only_first=True, regroups=not advice.is_same_model
        )
        try:
            problem, checks = tunable(advice.configs, **_judging(words))
            warm_up(self._queue.device, problem, options)
            self._tuner.tune(problem, options, checks)
        except (Error, OSError, cl.Error, MemoryError) as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            if isinstance(error, DeviceError):
                self._obstacle = cause
            _log.info("%s runs untuned: %s", identity.config_id, cause)
            return cause
        return ""

    @cached_property
    def _tuner(self) -> Tuner:
        from lwstune.store.store import Store
        from lwstune.tuning.tuner import Tuner

        try:
            store = Store(self._own)
        except StoreError:
            store = Store(_stand_ins.setdefault(self._own, Path(_folder().name) / f"{len(_stand_ins)}.db"))
        return Tuner(self._queue.device, store)


# For each database that cannot be written, the one that takes this process's verdicts.
_stand_ins: dict[Path, Path] = {}


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lwstune-")


def _shipped_path(shipped: Database, own: Path) -> Path:
    if not shipped or not (path := locate(shipped)).exists():
        raise StoreError(f"shipped is {shipped!r:.200}, which does not exist; give a file from `lwstune export`")
    if own.exists() and own.samefile(path):
        raise InputError(f"{path} is both shipped and db, but a shipped file is never written; name another db")
    with reading(path):
        return path


def _judging(checks: Sequence[str]) -> dict[str, Any]:
    """The tolerances and data ranges that the author tuned with. A reference or verify function cannot be stored."""
    settings = dict(word.split("=", 1) for word in checks if "=" in word)
    judging: dict[str, Any] = {name: float(settings[name]) for name in ("rtol", "atol") if name in settings}
    ranges = {int(name[4:]): settings[name].split("..") for name in settings if re.fullmatch(r"data\d+", name)}
    return judging | ({"data_range": {n: tuple(map(float, ends)) for n, ends in ranges.items()}} if ranges else {})
