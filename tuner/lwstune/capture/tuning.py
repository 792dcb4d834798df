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

from lwstune.capture.hot_launches import Sample, choose_samples
from lwstune.capture.outcome import Entry
from lwstune.capture.summary import duration
from lwstune.capture.winners import Winners, checks_of, stored_winners
from lwstune.errors import DeviceError, Error, KernelError
from lwstune.model.device import Device, DeviceKey
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.result import Trial
from lwstune.opencl.devices import Address, all_devices
from lwstune.tuning.ambient import cause_of

if TYPE_CHECKING:
    import pyopencl as cl

    from lwstune.store.store import Store

OUT_OF_TIME = "the budget ran out; run with --tune again to go on"
_UNSERVED_SIZE = "the winner at a nearby size does not suit this one; run with --tune again to tune it too"
_UNSERVED_SCALAR = "its winner could be checked at only one value of an argument that keeps changing"

# A launch gets this long if the budget has it, since a shorter search would end before it has tried anything.
_USEFUL_SECONDS = {"cpu": 3.0}
_USEFUL_SECONDS_ELSEWHERE, _SHORTEST_SECONDS = 1.5, 0.5
_MINOR_SHARE = 0.05  # of the device's time, below which a rapid search will do
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.15, 1.0
_PROGRESS_SECONDS = 4.0


class LaunchTuner:
    def __init__(self, db: Path, say: Callable[[str], None] | None = None, allow_rounding: bool = False) -> None:
        self._db, self._say, self._allow_rounding = db, say, allow_rounding
        self._tuned: set[str] = set()  # config_ids
        self._cutoff: float | None = None  # one for all launches, so that their overruns do not add up

    @cached_property
    def store(self) -> Store:
        from lwstune.store.store import Store

        return Store(self._db)

    def tune_heaviest(self, entries: Sequence[Entry], deadline: float = math.inf) -> None:
        """Gives each entry that lacks a winner either one or a reason. `deadline` is on the monotonic clock."""
        if deadline < math.inf:
            self._cutoff = deadline + _OVERRUN_SHARE * max(deadline - time.monotonic(), 0) + _OVERRUN_SECONDS
        times, known = [entry.measured_us for entry in entries], Winners(self._db)
        samples, reasons = choose_samples([each.launch for each in entries], times, lambda n: not entries[n].winner)
        for index, reason in reasons.items():
            entries[index].reason = reason
        lacking = [entry for entry in entries if not entry.winner]
        # What has no winner at all goes before the searches that an earlier budget cut short.
        samples.sort(key=lambda sample: known.serving(sample.launch) is not None)
        try:
            unfinished = self._tune_each(samples, entries, known, deadline)
            # The later launches may have needed less than their shares.
            if unfinished and deadline - time.monotonic() > _SHORTEST_SECONDS:
                self._tune_each(unfinished, entries, known, deadline)
        finally:
            winners = Winners(self._db)
            for entry in lacking:
                entry.take_winner(winners)

    def tune(self, sample: Sample, deadline: float = math.inf, share: float = 1, mode: Mode = Mode.NORMAL) -> None:
        """Spends about that share of the time to the deadline."""
        from lwstune.tuning.compile_pool import warm_up

        device, problem = _opened(sample.launch.device), sample.problem(self._allow_rounding)
        if refusal := problem.refusal(Device.of(device)):
            raise KernelError(refusal)
        options = TuneOptions(mode, force=bool(sample.launch.failure))
        warm_up(device, problem, options)
        from lwstune.capture.precompile import precompile
        from lwstune.tuning.tuner import Tuner

        tuner = Tuner(device, self.store)
        if deadline < math.inf:
            left, useful = (
                deadline - time.monotonic(),
                _USEFUL_SECONDS.get(tuner.device.kind, _USEFUL_SECONDS_ELSEWHERE),
            )
            options = replace(options, budget=max(min(max(left * share, useful), left), _SHORTEST_SECONDS))
        checks = checks_of(self._allow_rounding)
        if self._say is None:
            result = tuner.tune(problem, options, checks, cutoff=self._cutoff)
        else:
            with closing(_Progress(self._say)) as progress:
                watch = progress.trials.append
                result = tuner.tune(problem, options, checks, watch, step=progress.begin, cutoff=self._cutoff)
        self._tuned.add(result.config_id)
        winners = stored_winners(self._db, config_ids=[result.config_id])
        precompile(device, sample.launch, winners, self._cutoff or math.inf)

    def _tune_each(
        self, samples: Sequence[Sample], entries: Sequence[Entry], known: Winners, deadline: float
    ) -> list[Sample]:
        """Gives those whose search the budget cut short."""
        total, unfinished, begun = sum(entry.measured_us for entry in entries), [], set[object]()
        for number, sample in enumerate(samples):
            launch, fresh = sample.launch, Winners(self._db, self._tuned)
            # Launches that differ only in a float, say, have one winner.
            if (found := fresh.serving(launch)) and found.finished and found.is_specialised and not sample.size_varies:
                continue
            # The first launch always gets its turn, so that even a small budget makes progress.
            reason = OUT_OF_TIME
            if not number or deadline - time.monotonic() > _SHORTEST_SECONDS:
                if self._say:
                    self._say(f"lwstune: tuning {sample.name} ({number + 1} of {len(samples)})")
                weights = sum(each.weight for each in samples[number:])
                share = sample.weight / weights if sample.weight else 1 / (len(samples) - number)
                # The winner at a kernel's other sizes is tried first, and is seldom beaten by much.
                kernel = launch.source, launch.kernel, sample.size_varies
                is_minor = 0 < sample.weight < _MINOR_SHARE * total or (sample.size_varies and kernel in begun)
                begun.add(kernel)
                varying = launch.varying | known.changing_scalars(launch)
                changed = sample._replace(launch=replace(launch, varying=varying))
                try:
                    self.tune(changed, deadline, share, Mode.RAPID if is_minor else Mode.NORMAL)
                except Exception as error:  # whatever it is, the other launches and the program's status stand
                    reason = reason_of(error)
                else:
                    found = Winners(self._db, self._tuned).serving(launch)
                    reason = _UNSERVED_SIZE if found else _UNSERVED_SCALAR
                    if found and not found.finished:
                        unfinished.append(sample._replace(launch=replace(launch, failure="")))
            for index in sample.members:
                entries[index].reason = reason
        return unfinished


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
