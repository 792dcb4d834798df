"""Tunes a recording's launches, the heaviest first."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.capture.outcome import OUT_OF_TIME, Outcome
from lwstune.capture.representatives import Representative, choose_representatives
from lwstune.capture.summary import duration
from lwstune.capture.winners import WinnerLookup, checks_of, stored_winners
from lwstune.compiler.untouched import Untouched
from lwstune.errors import DeviceError, Error, TuningError, cause_of
from lwstune.model.device import Device, DeviceKey
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.result import Trial
from lwstune.opencl.devices import Address, all_devices
from lwstune.store.captured import Winner

if TYPE_CHECKING:
    import pyopencl as cl

    from lwstune.store.store import Store

_UNSERVED_SIZE = "the winner at a nearby size does not suit this one; run with --tune again to tune it too"
_UNSERVED_SCALAR = "its winner could be checked at only one value of an argument that keeps changing"

# A launch gets this long if the budget has it, since a shorter search would end before it has tried anything.
_USEFUL_SECONDS, _USEFUL_SECONDS_ON_CPU, _SHORTEST_SECONDS = 1.5, 3.0, 0.5
_MINOR_SHARE = 0.05  # of the device's time, below which a rapid search will do
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.15, 1.0
_PROGRESS_SECONDS = 4.0
# How often a tuning runs the original, or a config that is as slow: before any other can win, and in all.
_FEWEST_RUNS, _USUAL_RUNS = 5, 16
_LONG_LAUNCH_SECONDS, _SLOWEST = 10.0, 4  # the usual timeout does not suit such a launch


class LaunchTuner:
    """Tunes captured launches into one database. With `say`, it tells how that is going."""

    def __init__(self, db: Path, say: Callable[[str], None] | None = None, allow_rounding: bool = False) -> None:
        self._db, self._say, self._allow_rounding = db, say, allow_rounding
        self._tuned: set[str] = set()  # config_ids
        # On the monotonic clock. All launches have one cutoff, so that their overruns do not add up.
        self._deadline = self._cutoff = math.inf

    @cached_property
    def store(self) -> Store:
        from lwstune.store.store import Store

        return Store(self._db)

    def tune_heaviest(self, outcomes: Sequence[Outcome], deadline: float = math.inf) -> None:
        """Gives each launch that lacks a winner either one or a reason. `deadline` is on the monotonic clock."""
        self._deadline = deadline
        self._cutoff = deadline + _OVERRUN_SHARE * max(self._seconds_left, 0) + _OVERRUN_SECONDS
        launches, times = [each.launch for each in outcomes], [each.measured_seconds for each in outcomes]
        chosen, reasons = choose_representatives(launches, times, {n for n, each in enumerate(outcomes) if each.winner})
        for index, reason in reasons.items():
            outcomes[index].reason = reason
        known = WinnerLookup(self._db)
        chosen = [each.with_varying(known.changing_scalars(each.launch)) for each in chosen]
        # What has no winner at all goes before the searches that an earlier budget cut short.
        chosen.sort(key=lambda each: known.serving(each.launch) is not None)
        try:
            unfinished = self._tune_each(chosen, outcomes)
            # The later launches may have needed less than their shares.
            if self._seconds_left > _SHORTEST_SECONDS:
                self._tune_each(unfinished, outcomes)
        finally:
            winners = WinnerLookup(self._db)
            for outcome in outcomes:
                outcome.take_winner(winners)

    def tune(self, chosen: Representative, share: float = 1, mode: Mode = Mode.NORMAL) -> None:
        """Tunes one launch in about that share of the time that is left, and leaves its winners compiled."""
        from lwstune.tuning.compile_pool import warm_up

        seconds = chosen.launch.seconds or 0
        if _FEWEST_RUNS * seconds > max(self._cutoff - time.monotonic(), _SHORTEST_SECONDS):
            needed = math.ceil(_USUAL_RUNS * seconds)
            raise TuningError(f"one launch takes {duration(seconds)}, so it needs about {needed} s of the budget")
        timeout = _SLOWEST * seconds if seconds > _LONG_LAUNCH_SECONDS else None
        device, problem = _opened(chosen.launch.device), chosen.problem(self._allow_rounding)
        if refusal := problem.refusal(Device.of(device)):
            raise Untouched(refusal)
        options = TuneOptions(mode, force=bool(chosen.launch.failure), timeout=timeout)
        warm_up(device, problem, options)
        from lwstune.capture.precompile import precompile
        from lwstune.tuning.tuner import Tuner

        tuner, checks = Tuner(device, self.store), checks_of(self._allow_rounding)
        if (left := self._seconds_left) < math.inf:
            useful = _USEFUL_SECONDS_ON_CPU if tuner.device.kind == "cpu" else _USEFUL_SECONDS
            options = replace(options, budget=max(min(max(left * share, useful), left), _SHORTEST_SECONDS))
        if self._say is None:
            result = tuner.tune(problem, options, checks, cutoff=self._cutoff)
        else:
            with closing(_Progress(self._say)) as progress:
                watch = progress.trials.append
                result = tuner.tune(problem, options, checks, watch, step=progress.begin, cutoff=self._cutoff)
        self._tuned.add(result.config_id)
        precompile(device, chosen.launch, stored_winners(self._db, config_ids=[result.config_id]), self._cutoff)

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _tune_each(self, queue: Sequence[Representative], outcomes: Sequence[Outcome]) -> list[Representative]:
        """Tunes them in order, notes why their members may lack a winner, and gives those that were cut short."""
        total, unfinished = sum(each.measured_seconds for each in outcomes), []
        for number, chosen in enumerate(queue):
            # Launches that differ only in a float, say, have one winner.
            found = self._new_winner(chosen)
            if found and found.finished and found.is_specialised and not chosen.size_varies:
                continue
            reason, is_refused = OUT_OF_TIME, False
            # The first launch always gets its turn, so that even a small budget makes progress.
            if not number or self._seconds_left > _SHORTEST_SECONDS:
                if self._say:
                    self._say(f"lwstune: tuning {chosen.name} ({number + 1} of {len(queue)})")
                weights = sum(each.weight for each in queue[number:])
                share = chosen.weight / weights if chosen.weight else 1 / (len(queue) - number)
                # The winner at a kernel's other sizes is tried first, and is seldom beaten by much.
                is_minor = 0 < chosen.weight < _MINOR_SHARE * total or any(map(chosen.shares_sizes, queue[:number]))
                try:
                    self.tune(chosen, share, Mode.RAPID if is_minor else Mode.NORMAL)
                except Exception as error:  # whatever it is, the other launches and the program's status stand
                    reason, is_refused = reason_of(error), isinstance(error, Untouched)
                else:
                    found = self._new_winner(chosen)
                    reason = _UNSERVED_SIZE if found else _UNSERVED_SCALAR
                    if found and not found.finished:
                        unfinished.append(chosen._replace(launch=replace(chosen.launch, failure="")))
            for index in chosen.members:
                outcomes[index].reason, outcomes[index].is_refused = reason, is_refused
        return unfinished

    def _new_winner(self, chosen: Representative) -> Winner | None:
        return WinnerLookup(self._db, self._tuned).serving(chosen.launch)


class _Progress:
    """Says every few seconds how a search is going, even while one build takes long."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.trials: list[Trial] = []
        self._say, self._step, self._start, self._ended = say, "starting", time.monotonic(), threading.Event()
        threading.Thread(target=self._report, daemon=True).start()

    def begin(self, step: str) -> None:
        self._step = step

    def close(self) -> None:
        self._ended.set()

    def _report(self) -> None:
        while not self._ended.wait(_PROGRESS_SECONDS):
            times = [trial.time_us for trial in list(self.trials) if trial.time_us]
            best = f", best {duration(min(times) / 1e6)}" if times else ""
            self._say(
                f"lwstune:   {time.monotonic() - self._start:.0f} s, {len(self.trials)} tried{best}; {self._step}"
            )


def _opened(key: DeviceKey) -> cl.Device:
    """Opens the device. The driver loads in the worker while it does so here, and while this process imports."""
    from lwstune.tuning.worker_process import Worker

    Worker.shared(Address(key)).start()
    if (device := all_devices().get(Address(key))) is None:
        raise DeviceError(
            f"lwstune cannot see {key.name} with the driver {key.driver}; "
            "give it the program's OCL_ICD_VENDORS too, and any variable that is named there"
        )
    return device


def reason_of(error: Exception) -> str:
    """Words a failure for a program's user. The tuner's own advice and names are for a kernel's author."""
    fault = error.fault if isinstance(error, Error) else ""
    return f"the original fails in a trial: {fault:.200}" if fault else cause_of(error)
