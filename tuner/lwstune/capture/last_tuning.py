"""What a program's last tuning found out, as far as it explains the present run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lwstune.capture.capture_file import NO_TIME
from lwstune.capture.outcome import NOT_TUNED, Outcome, by_kernel, config_ids_of
from lwstune.capture.representatives import TOO_LIGHT, too_light
from lwstune.capture.winners import WinnerLookup
from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun
from lwstune.store.captured import stored_runs

_NEARLY_ALL = 0.9  # of a kernel's time


class LastTuning:
    def __init__(self, db: Path, program: str) -> None:
        self._db = db
        self._kernels: dict[tuple[DeviceKey, str], KernelRun] = {}
        with suppress(Exception):  # a damaged row is no reason to stop the program
            runs = (run for run in stored_runs(db) if run.program == program)
            self._kernels = {(each.device, each.kernel): each for run in runs for each in run.kernels}

    @property
    def lacked_time(self) -> bool:
        """Whether some launch could not be copied in the time that snapshots were allowed."""
        return any(reason == NO_TIME for kernel in self._kernels.values() for _, reason in kernel.reasons)

    def recall_speedups(self, outcomes: Sequence[Outcome]) -> None:
        """Takes a kernel's speed-up from the tuning that gave it these winners, which saw all its launches untuned."""
        for own in by_kernel(outcomes):
            kernel, served = self._kernel_of(own[0]), [each for each in own if each.winner]
            if not (kernel and kernel.time_us and set(kernel.config_ids) == set(config_ids_of(own))):
                continue
            if _seconds(served) > _NEARLY_ALL * _seconds(own):
                for outcome in served:
                    outcome.default_seconds = outcome.measured_seconds * kernel.default_time_us / kernel.time_us

    def recall_reasons(self, outcomes: Sequence[Outcome]) -> None:
        """Says why launches have no winner, wherever tuning again would give them none either."""
        winners, untuned = WinnerLookup(self._db), by_kernel(each for each in outcomes if each.text == NOT_TUNED)
        light = too_light(list(map(_seconds, untuned)), _seconds(outcomes))
        for number, own in enumerate(untuned):
            kernel = self._kernel_of(own[0])
            reasons = {key: reason for key, reason in (kernel.reasons if kernel else ()) if reason != NOT_TUNED}
            for outcome in own:
                if reason := reasons.get(outcome.key) or reasons.get(outcome.source_key):
                    outcome.reason = f"at the last tuning, {reason}"
                elif number in light:
                    outcome.reason = TOO_LIGHT
                elif winners.found_nothing_nearby(outcome.launch):
                    outcome.reason = "nothing that was tried at a nearby size is faster"
                elif winners.know_kernel(outcome.launch):
                    outcome.reason = f"{NOT_TUNED} for this size or these arguments"

    def _kernel_of(self, outcome: Outcome) -> KernelRun | None:
        return self._kernels.get((outcome.launch.device, outcome.launch.kernel))


def _seconds(outcomes: Sequence[Outcome]) -> float:
    return sum(each.measured_seconds for each in outcomes)
