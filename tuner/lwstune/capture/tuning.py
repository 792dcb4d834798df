"""Tunes a recording's launches, the heaviest first."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.hot_launches import (
    CHECKS,
    TOO_LIGHT,
    kernels_with_many_sizes,
    light_launches,
    name_of,
    problem_of,
    weights_of,
)
from lwstune.capture.outcome import Entry
from lwstune.capture.winners import Winners
from lwstune.errors import DeviceError, Error, KernelError
from lwstune.model.device import Device, DeviceKey
from lwstune.model.options import TuneOptions
from lwstune.opencl.devices import Address, all_devices
from lwstune.tuning.ambient import cause_of

if TYPE_CHECKING:
    import pyopencl as cl

    from lwstune.store.store import Store
    from lwstune.tuning.tuner import Tuner

_SHORTEST_USEFUL_SECONDS = 1.0
_FEWEST_USEFUL_TRIALS, _MOST_TURNS = 8, 4


class LaunchTuner:
    def __init__(self, db: Path, say: Callable[[str], None] = lambda _: None) -> None:
        self._db, self._say = db, say

    @cached_property
    def store(self) -> Store:
        from lwstune.store.store import Store

        return Store(self._db)

    def tune_heaviest(self, entries: Sequence[Entry], deadline: float = math.inf) -> None:
        """Gives each entry that lacks a winner either one or a reason. `deadline` is on the monotonic clock."""
        waiting, known = _worth_tuning(entries), Winners(self._db)
        for entry, _ in waiting:
            entry.take_winner(known)
        # What has no winner at all goes before the searches that an earlier budget cut short.
        waiting.sort(key=lambda pair: pair[0].winner is not None)
        has_many_sizes = kernels_with_many_sizes([entry.launch for entry in entries])
        tuned: set[str] = set()
        quickest, count = math.inf, len(waiting)
        while waiting:
            weights, (entry, weight) = sum(weight for _, weight in waiting), waiting.pop(0)
            launch, start = entry.launch, time.monotonic()
            # The first launch always gets its turn, so that even a small budget makes progress.
            if quickest < math.inf and deadline - start < quickest / 2:
                entry.reason = "the budget ran out; run with --tune again to go on"
                continue
            fresh = Winners(self._db, tuned).serving(launch)
            if fresh and (has_many_sizes(launch) or fresh.is_specialised):
                entry.winner = fresh
                continue
            self._say(f"lwstune: tuning {name_of(launch)} ({count - len(waiting)} of {count})")
            share = weight / weights if weight else 1 / (1 + len(waiting))
            try:
                launch = replace(launch, varying=launch.varying | known.changing_scalars(launch))
                tuned.add(self.tune(launch, has_many_sizes(launch), deadline, share))
                entry.winner = Winners(self._db, tuned).serving(launch)
                entry.reason = "its winner was checked at only one value of an argument that keeps changing"
                quickest = min(quickest, time.monotonic() - start)
            except Exception as error:  # whatever it is, the other launches and the program's status stand
                entry.reason = reason_of(error)
        winners = Winners(self._db, tuned)
        for entry in entries:
            entry.take_winner(winners)
        _estimate_unlisted_sizes(entries)

    def tune(self, launch: RecordedLaunch, size_varies: bool, deadline: float = math.inf, share: float = 1) -> str:
        """Spends about that share of the time to the deadline, and gives the config_id."""
        from lwstune.tuning.compile_pool import warm_up

        device, problem = _opened(launch.device), problem_of(launch, size_varies)
        if refusal := problem.refusal(Device.of(device)):
            raise KernelError(refusal)
        if deadline == math.inf:
            warm_up(device, problem, options := TuneOptions(force=bool(launch.failure)))
            return self._tuner(device).tune(problem, options, CHECKS).config_id
        tuner = self._tuner(device)
        # Loading libraries and building can use up a share before anything is tried, and all of that would be wasted.
        trials, seconds = 0, (deadline - time.monotonic()) * share
        for turn in range(_MOST_TURNS):
            seconds = max(min(seconds, deadline - time.monotonic()), _SHORTEST_USEFUL_SECONDS)
            result = tuner.tune(problem, TuneOptions(budget=seconds, force=bool(launch.failure) and not turn), CHECKS)
            trials, seconds = trials + result.trials, 2 * seconds
            if trials >= _FEWEST_USEFUL_TRIALS or ((turn or trials > 1) and time.monotonic() > deadline):
                break
        return result.config_id

    def _tuner(self, device: cl.Device) -> Tuner:
        from lwstune.tuning.tuner import Tuner

        return Tuner(device, self.store)


def _opened(key: DeviceKey) -> cl.Device:
    """The driver loads in the worker while it does so here, and while this process imports."""
    from lwstune.tuning.worker_process import Worker

    Worker.shared(Address(key)).start()
    if (device := all_devices().get(Address(key))) is None:
        raise DeviceError(f"lwstune cannot see {key.name} with this driver; give it the program's OCL_ICD_VENDORS too")
    return device


def reason_of(error: Exception) -> str:
    """The tuner's advice is for a kernel's author, and its names mean nothing to a program's user."""
    fault = error.fault if isinstance(error, Error) else ""
    return f"the original fails in a trial: {fault:.200}" if fault else cause_of(error)


def _worth_tuning(entries: Sequence[Entry]) -> list[tuple[Entry, float]]:
    """Each with its weight, the heaviest first."""
    weights = weights_of([entry.launch for entry in entries], [entry.default_us for entry in entries])
    light, worth = light_launches(weights), []
    for index, (entry, weight) in enumerate(zip(entries, weights, strict=True)):
        if entry.winner or entry.launch.source is None:
            continue
        if entry.launch.snapshot is None:
            entry.reason = entry.launch.unsaved
        elif index in light and weight:
            entry.reason = TOO_LIGHT
        else:
            worth.append((entry, weight))
    return sorted(worth, key=lambda pair: -pair[1])


def _estimate_unlisted_sizes(entries: Sequence[Entry]) -> None:
    """The layer counts a kernel's later sizes together. They are taken to fare as most of its listed sizes do."""
    for rest in (entry for entry in entries if not entry.launch.size and entry.winner is None):
        kernel = rest.launch.source, rest.launch.kernel
        listed = [e.winner for e in entries if e.launch.size and (e.launch.source, e.launch.kernel) == kernel]
        rest.winner = next((winner for winner, count in Counter(listed).items() if 2 * count > len(listed)), None)
