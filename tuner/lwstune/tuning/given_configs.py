"""Configs that a caller names, and the short check that tries a few of them in place of a search."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lwstune.errors import InputError
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.record import Conclusion
from lwstune.model.result import Trial
from lwstune.tuning.finalists import is_late
from lwstune.tuning.problem import Problem
from lwstune.tuning.trial_runner import TrialRunner

_CLEAR_GAIN = 1.25
# Local sizes that are often fast on a kind of device, each as its width and its number of work-items.
_USUAL_GROUPS = {
    "gpu": [(32, 256), (128, 128), (16, 64), (256, 256), (8, 128), (64, 1024)],
    "cpu": [(64, 256), (1024, 1024), (8, 16)],
}
_NEAREST_GROUPS = 8


def completed(problem: Problem, device: Device, config: Config) -> Config:
    """The config with the default's values for the parameters that it leaves out. It must be one that can run."""
    default = problem.default(device)
    whole = Config(config.local_size, {**default.params, **config.params})
    if adapted := problem.adapt(whole, device):
        return adapted
    space = problem.space(device)
    for name, value in config.params.items():
        if name not in whole.params.keys() & space.params.keys():
            raise InputError(f"the config {config} has no use for {name}; the parameters are {list(space.params)}")
        if value not in space.params[name]:
            raise InputError(f"the config {config} has {name}={value!r}; give one of {list(space.params[name])}")
    if whole.local_size is None or len(whole.local_size) in {len(size or ()) for size in space.local_sizes}:
        reason = space.refusal(whole) or "the kernel's declaration does not allow that local size"
    else:
        reason = "its local size has the wrong number of axes"
    raise InputError(f"{problem.identity.config_id} cannot run the config {config}: {reason}")


def try_configs(
    runner: TrialRunner, configs: Sequence[Config], keep: Callable[[Trial], None], regroups: bool
) -> dict[Config, Trial]:
    """Checks and times the default, and those of the configs that this device and their built kernels allow.

    With `regroups`, the configs come from an unlike device, and further local sizes are tried. Those need no build.
    """
    problem, device = runner.problem, runner.device
    trials: dict[Config, Trial] = {}

    def measure(wanted: Iterable[Config | None]) -> None:
        for config in dict.fromkeys(filter(None, wanted)):
            best_us = min((trial.time_us for trial in trials.values() if trial.time_us), default=math.inf)
            limits = runner.limits(config)
            is_allowed = limits is None or limits.allow(config.local_size)
            if is_allowed and config not in trials and not (trials and is_late(runner, best_us)):
                trial = trials[config] = runner.measure([config], best_us)[0]
                if config == runner.default and not trial.passed:
                    raise runner.refusal(trial.status, trial.message)
                keep(trial)

    first, *further = _USUAL_GROUPS.get(device.kind, _USUAL_GROUPS["gpu"])
    # A config whose group is too large for this device may still have the right parameters.
    adapted = [problem.adapt(config, device) or _regrouped(runner, config, first) for config in configs]
    runner.build([runner.default, *filter(None, adapted)])
    measure([runner.fit_default(), *adapted])
    if regroups:
        # A CPU's driver compiles again for each local size, so there only the best parameters get further ones.
        passed = [config for config, trial in trials.items() if trial.passed]
        measure(_regrouped(runner, config, first) for config in (() if device.kind == "cpu" else passed))
        best = min(trials, key=lambda config: trials[config].time_us or math.inf)
        measure(_regrouped(runner, best, group) for group in (first, *further))
    return trials


def _regrouped(runner: TrialRunner, config: Config, group: tuple[int, int]) -> Config | None:
    """The config with the allowed local size that is nearest to this width and number of work-items."""

    def distance(size: Size) -> float:
        width = abs(math.log2(size[0] / group[0])) if len(size) > 1 else 0
        return width + abs(math.log2(math.prod(size) / group[1]))

    nearest = sorted(filter(None, runner.space.local_sizes), key=distance)[:_NEAREST_GROUPS]
    adapted = (runner.problem.adapt(replace(config, local_size=size), runner.device) for size in nearest)
    return next(filter(None, adapted), None)


def bears_out(earlier: Conclusion, now: Conclusion) -> bool:
    """Whether a check under a new driver found what the old driver's search did. If not, a new search is due."""
    if now.result.counts.statuses.keys() - {"ok", "pruned"}:
        return False
    return earlier.result.speedup < _CLEAR_GAIN or now.result.config != now.result.default
