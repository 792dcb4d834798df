"""Rules out slow configs of a costly launch by timing only their first work-groups, with no check of the output.

A part need not behave as the whole does: its data may fit a cache, or a kernel may spread all its work over however
many groups there are. So every config that is timed both ways tests the estimate, and later estimates are scaled by
the most flattering ratio seen. The worse the parts predict, the fewer configs they rule out.
"""

from __future__ import annotations

import math

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.model.result import Status, Trial
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.worker.messages import TrialFailed

UNCHECKED = "it was too slow in a short run, so its output was not checked"

_COSTLY_SECONDS = 0.005  # of a checked run
_PART_US, _SMALLEST_SHARE, _LARGEST_SHARE, _GROWTH = 2_500.0, 1 / 64, 1 / 8, 3
_ENOUGH = 0.7  # of the time that the best config would take for the first part
_PROMISING = 0.95  # of the best time; a config that may be as fast as this is measured in full
_LEAST_RATIO = 0.4  # of the whole's time over its estimate; below it, a part does more than its share of the work
# A part must keep the device as busy as the whole does. These are for each compute unit.
_GROUPS, _ITEMS_ON_GPU = 8, 4096


class PartTiming:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._estimates_us: dict[Config, float] = {}
        self._ratio = math.inf  # the least of any config's whole time over its estimate
        self._is_usable = True

    def too_slow(self, config: Config, best_us: float) -> Trial | None:
        """The trial of a config that cannot beat `best_us`. None if it has to be measured in full."""
        runner = self._runner
        if not self._is_usable or best_us == math.inf or runner.run_seconds(best_us) < _COSTLY_SECONDS:
            return None
        if not self._estimates_us and runner.default_us and self._estimate(runner.default, best_us):
            self.learn(Trial(runner.default, Status.OK, (runner.default_us,)))
        if not (self._is_usable and (estimate_us := self._estimate(config, best_us)) and self._ratio < math.inf):
            return None
        estimate_us *= self._ratio
        return Trial(config, Status.PRUNED, (estimate_us,), UNCHECKED) if estimate_us > _PROMISING * best_us else None

    def learn(self, trial: Trial) -> None:
        """Compares a config's full time with its estimate."""
        if trial.passed and trial.config in self._estimates_us:
            self._ratio = min(self._ratio, min(trial.samples_us) / self._estimates_us[trial.config])
            self._is_usable &= self._ratio > _LEAST_RATIO

    def _estimate(self, config: Config, best_us: float) -> float | None:
        """Times ever larger parts until one takes long enough to tell. None if the launch has no parts."""
        runner, share = self._runner, min(max(_PART_US / best_us, _SMALLEST_SHARE), 1)
        launch, *further = runner.launches(config)
        if further or not runner.limits(config):
            return None
        done, done_us, wanted_us = 0.0, 0.0, _ENOUGH * share * best_us
        while part := _part_of(launch, share, runner.device):
            try:
                part_us: float = runner.call_on_data("time_unchecked", (part,), runner.trial_seconds(config))
            except TrialFailed as failure:
                # The whole launch will show whether the config is to blame.
                self._is_usable &= not failure.fatal
                return None
            covered = math.prod(part.global_size) / math.prod(launch.global_size)
            # The first groups may have little to do, as at an image's edge. So the rest is judged by the last ones.
            pace_us = max((part_us - done_us) / (covered - done), part_us / covered)
            if part_us > wanted_us or covered > _LARGEST_SHARE:
                self._estimates_us[config] = part_us + (1 - covered) * pace_us
                return self._estimates_us[config]
            done, done_us, share = covered, part_us, _GROWTH * covered
        return None


def _part_of(launch: Launch, share: float, device: Device) -> Launch | None:
    """The launch over about this share of its groups. None if the driver chooses the groups, which it does by size."""
    if launch.local_size is None:
        return None
    counts = [extent // local for extent, local in zip(launch.global_size, launch.local_size, strict=True)]
    fewest = _GROUPS if device.kind == "cpu" else max(_GROUPS, _ITEMS_ON_GPU / math.prod(launch.local_size))
    wanted = max(share * math.prod(counts), fewest * device.compute_units)
    # The last axes are cut first, so that rows stay whole.
    for axis in reversed(range(len(counts))):
        counts[axis] = min(counts[axis], math.ceil(wanted / (math.prod(counts) / counts[axis])))
    return launch._replace(global_size=tuple(map(math.prod, zip(counts, launch.local_size, strict=True))))
